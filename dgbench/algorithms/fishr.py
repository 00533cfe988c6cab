"""Fishr (Rame et al., ICML 2022): the head's per-image gradients should have the same variance in every domain."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.algorithms.annealed import AnnealedPenalty, Pass
from dgbench.algorithms.base import Batch, Task, errors
from dgbench.errors import require


class Fishr(AnnealedPenalty):
    early_weight = 0.0
    variances: Tensor  # [domain, class, feature]: a moving sum

    def __init__(self, task: Task, penalty_weight: float, anneal_steps: int, ema: float) -> None:
        super().__init__(task, penalty_weight, anneal_steps)
        require(task.domains_per_step >= 2, "fishr needs two source domains or more")
        require(0 <= ema < 1, "algorithm.ema must lie from 0 to below 1")
        self.ema = ema
        self.register_buffer("variances", torch.zeros(task.num_domains, task.num_classes, self.backbone.width + 1))

    def penalty(self, batch: Batch, seen: Pass) -> Tensor:
        # An image's gradient is the outer product of its error and its features, with a 1 for the bias.
        error, z = errors(seen.logits, batch.y).mT, F.pad(seen.z, (0, 1), value=1)
        variance = error.square() @ z.square() / z.shape[1] - (error @ z / z.shape[1]).square()
        moving = variance.add(self.variances[batch.domain], alpha=self.ema)
        self.variances[batch.domain] = moving.detach()
        return (moving - moving.mean(0)).square().mean()
