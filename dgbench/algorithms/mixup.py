"""Mixup between domains (Zhang et al., ICLR 2018; Yan et al., 2020): blend two domains' images and labels."""

import torch
from torch.distributions import Beta

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, random_cycle
from dgbench.errors import require


class Mixup(Algorithm):
    def __init__(self, task: Task, alpha: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "mixup needs two source domains or more")
        require(alpha > 0, "algorithm.alpha must be above 0")
        self.share = Beta(float(alpha), float(alpha))

    def loss(self, batch: Batch) -> Terms:
        pairs = random_cycle(len(batch.x))
        mixes = list(zip(pairs, self.share.sample((len(pairs),)).tolist(), strict=True))
        logits = self(torch.stack([batch.x[j].lerp(batch.x[i], share) for (i, j), share in mixes]))
        losses = [
            share * self.task.risks(out, batch.y[i]) + (1 - share) * self.task.risks(out, batch.y[j])
            for out, ((i, j), share) in zip(logits, mixes, strict=True)
        ]
        return {"loss": torch.stack(losses).mean()}
