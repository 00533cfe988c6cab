"""SelfReg (Kim et al., ICCV 2021): pull logits and features toward those of other images of the class, and blends."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, by_class
from dgbench.errors import require


class SelfReg(Algorithm):
    def __init__(self, task: Task, feature_weight: float) -> None:
        super().__init__(task)
        require(task.batch_size >= 2, "selfreg needs batch_size=2 or more")
        self.feature_weight, width = feature_weight, self.backbone.width
        hidden = width if width == 2048 else 2 * width
        self.projection = nn.Sequential()
        for inputs, outputs in ((width, hidden), (hidden, hidden), (hidden, width)):
            self.projection.extend([nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()])
        del self.projection[-1]

    def loss(self, batch: Batch) -> Terms:
        y, share = batch.y.flatten(), np.random.beta(0.5, 0.5)
        place = y.argsort(stable=True).argsort()
        first, second = (by_class(y, keys)[place] for keys in torch.rand(2, len(y), device=y.device))

        def gap(own: Tensor, others: Tensor) -> Tensor:
            blend = others[second].lerp(others[first], share)
            return share * F.mse_loss(own, others[first]) + (1 - share) * F.mse_loss(own, blend)

        logits = self.head(z := self.features(batch.x).flatten(0, 1))
        risk = self.task.risks(logits, y)
        penalty = gap(logits, logits) + self.feature_weight * gap(z, self.projection(z))
        return {"loss": risk + risk.detach().clamp_max(1) * penalty, "risk": risk, "penalty": penalty}
