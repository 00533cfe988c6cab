"""Marginal transfer learning (Blanchard et al., JMLR 2021): the head also sees the mean features of the domain."""

import torch
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class MTL(Algorithm):
    means: Tensor  # [domain, feature]

    def __init__(self, task: Task, ema: float) -> None:
        """`ema` is the share of the newest batch in a source's mean."""
        super().__init__(task)
        require(0 < ema <= 1, "algorithm.ema must lie above 0, up to 1")
        self.ema = ema
        self.of_mean = nn.Linear(self.backbone.width, task.num_classes, bias=False)
        self.register_buffer("means", torch.zeros(task.num_domains, self.backbone.width))

    def predict(self, x: Tensor) -> Tensor:
        z = self.features(x)
        return self.head(z) + self.of_mean(z.mean(0))

    def loss(self, batch: Batch) -> Terms:
        z = self.features(batch.x)
        means = self.means[batch.domain].lerp(z.mean(1), self.ema)
        self.means[batch.domain] = means.detach()
        return {"loss": self.task.risks(self.head(z) + self.of_mean(means)[:, None], batch.y).sum()}
