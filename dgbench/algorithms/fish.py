"""Fish (Shi et al., ICLR 2022): step on each domain in turn, then keep only `meta_lr` of the way.

In expectation this raises the inner products of the domains' gradients.
"""

import torch

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, descend
from dgbench.errors import require


class Fish(Algorithm):
    def __init__(self, task: Task, meta_lr: float) -> None:
        super().__init__(task)
        require(meta_lr > 0, "algorithm.meta_lr must be above 0")
        self.meta_lr = meta_lr

    def update(self, batch: Batch) -> Terms:
        weights = [value for value in self.state_dict().values() if value.is_floating_point()]
        start = [weight.clone() for weight in weights]
        losses = []
        for x, y in zip(batch.x, batch.y, strict=True):
            losses.append(self.task.risks(self(x), y))
            descend(losses[-1], self.optimizer)
        for weight, before in zip(weights, start, strict=True):
            weight.lerp_(before, 1 - self.meta_lr)
        return {"loss": torch.stack(losses).mean()}
