"""The objective that CORAL and MMD share: mean risk + weight * the mean distance between two domains' features."""

from itertools import combinations

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class FeatureAlignment(Algorithm):
    def __init__(self, task: Task, penalty_weight: float) -> None:
        super().__init__(task)
        require(task.num_domains >= 2, "aligning domains needs two source domains or more")
        require(task.batch_size >= 2, "aligning domains needs batch_size=2 or more")
        self.penalty_weight = penalty_weight

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        """Between two sets of features, each [image, feature]."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Terms:
        z = self.features(batch.x)
        risk = self.task.risks(self.head(z), batch.y).mean()
        penalty = torch.stack([self.distance(a, b) for a, b in combinations(z, 2)]).mean()
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}
