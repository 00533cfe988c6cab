"""Empirical quantile risk minimisation (Eastwood et al., NeurIPS 2022): minimise a quantile of the domains' risks."""

from statistics import NormalDist

import torch
from torch import Tensor
from torch.special import ndtr

from dgbench.algorithms.annealed import Annealed
from dgbench.algorithms.base import Batch, Task, Terms
from dgbench.errors import require


def smoothed_quantile(risk: Tensor, level: float) -> Tensor:
    """Of a Gaussian kernel density. As in its authors' code, the gradient holds its place between the bounds fixed."""
    width = 1.06 * len(risk) ** -0.2 * (risk.var() + 1e-30).sqrt()
    low, span = risk.min() + width * NormalDist().inv_cdf(level), risk.max() - risk.min()
    with torch.no_grad():  # 32 halvings, eight at a time
        place, grid = risk.new_zeros(()), torch.arange(1, 256, device=risk.device, dtype=risk.dtype)
        for step in (2**-8, 2**-16, 2**-24, 2**-32):
            points = low + span * (place + step * grid)
            place += step * (ndtr((points[:, None] - risk) / width).mean(1) <= level).sum(dtype=risk.dtype)
    return low + span * (place + 2**-33)


class EQRM(Annealed):
    def __init__(self, task: Task, quantile: float, anneal_steps: int, late_lr: float | None) -> None:
        super().__init__(task, anneal_steps, late_lr)
        require(task.domains_per_step >= 2, "eqrm needs two source domains or more")
        require(0 < quantile < 1, "algorithm.quantile must lie between 0 and 1")
        self.quantile = quantile

    def loss(self, batch: Batch) -> Terms:
        risk = self.task.risks(self(batch.x), batch.y)
        loss = risk.mean() if batch.step < self.anneal_steps else smoothed_quantile(risk, self.quantile)
        return {"loss": loss, "risk": risk.mean()}
