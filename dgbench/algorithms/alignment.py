"""The objective of CORAL, MMD and CausIRL: mean risk + weight * a distance between sets of features."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class FeatureAlignment(Algorithm):
    def __init__(self, task: Task, penalty_weight: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "aligning domains needs two source domains or more")
        require(task.batch_size >= 2, "aligning domains needs batch_size=2 or more")
        self.penalty_weight = penalty_weight

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        """Between two sets of features, each [image, feature]."""
        raise NotImplementedError

    def penalty(self, z: Tensor) -> Tensor:
        return torch.stack([self.distance(a, b) for a, b in combinations(z, 2)]).mean()

    def loss(self, batch: Batch) -> Terms:
        z = self.features(batch.x)
        risk = self.task.risks(self.head(z), batch.y).mean()
        penalty = self.penalty(z)
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}


class MixtureAlignment(FeatureAlignment):
    """Between two mixtures of the domains, made by cutting each domain's batch at a random place."""

    def penalty(self, z: Tensor) -> Tensor:
        pieces = [features.tensor_split([np.random.randint(0, len(features))]) for features in z]
        a, b = map(torch.cat, zip(*pieces, strict=True))
        return self.distance(a, b) if min(len(a), len(b)) > 1 else z.new_zeros(())
