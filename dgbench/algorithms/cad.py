"""The contrastive adversarial domain bottleneck (Ruan et al., ICLR 2022).

An image picks another with a chance that grows with their features' product. It should pick one of another domain.
"""

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, domain_labels
from dgbench.errors import require

BASE_TEMPERATURE = 0.07


class CAD(Algorithm):
    def __init__(self, task: Task, penalty_weight: float, temperature: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "a domain bottleneck needs two source domains or more")
        require(temperature > 0, "algorithm.temperature must be above 0")
        self.penalty_weight, self.temperature = penalty_weight, temperature

    def candidates(self, y: Tensor) -> Tensor:
        """[image, image]: which each may pick."""
        return ~torch.eye(len(y), dtype=torch.bool, device=y.device)

    def loss(self, batch: Batch) -> Terms:
        z, y, domain = self.features(batch.x).flatten(0, 1), batch.y.flatten(), domain_labels(batch)
        similarity, allowed = z @ z.T / self.temperature, self.candidates(y)
        wanted = allowed & (domain[:, None] != domain)
        every, foreign = (similarity.where(mask, -1e30).logsumexp(1) for mask in (allowed, wanted))
        possible = wanted.any(1)
        surprise = (every - foreign).where(possible, 0).sum() / possible.sum().clamp_min(1)
        risk, penalty = self.task.risks(self.head(z), y), self.temperature / BASE_TEMPERATURE * surprise
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}
