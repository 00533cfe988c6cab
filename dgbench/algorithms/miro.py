"""Mutual information regularization with oracle (Cha et al., ECCV 2022): stay near the pretrained network's features.

Each stage adds the mean of ((f - f_0)^2 / v + log v) / 2, with a learned variance v per channel.
"""

import copy
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require

FLOOR = 1e-5  # of the variance
START = math.log(math.expm1(0.1 - FLOOR))  # gives a variance of 0.1


class MIRO(Algorithm):
    def __init__(self, task: Task, weight: float, lr_scale: float) -> None:
        super().__init__(task)
        require(self.backbone.stages, "miro needs a trainable backbone with stages; protocol=frozen and mlp have none")
        self.weight, self.lr_scale = weight, lr_scale
        self.teacher = copy.deepcopy(self.backbone).requires_grad_(False)
        channels = [shape[0] if len(shape) == 3 else shape[-1] for shape in self.backbone.stage_shapes]
        self.variances = nn.ParameterList(torch.full((count,), START) for count in channels)

    def parameter_groups(self) -> list[dict[str, Any]]:
        network = [*self.backbone.parameters(), *self.head.parameters()]
        return [{"params": network}, {"params": list(self.variances), "lr_scale": self.lr_scale}]

    def loss(self, batch: Batch) -> Terms:
        pretrained: list[Tensor] = []
        bounds: list[Tensor] = []

        def compare(stage: int, f: Tensor) -> None:
            v = F.softplus(self.variances[stage]) + FLOOR
            gap = (f - pretrained[stage]).to(v.dtype)
            gap = gap.movedim(1, -1) if gap.ndim == 4 else gap
            bounds.append(((gap * gap).flatten(0, -2).mean(0) / v + v.log()).mean() / 2)

        with torch.no_grad(), self.teacher.eval().hooked(lambda _, f: pretrained.append(f)):
            self.teacher(batch.x.flatten(0, 1))
        with self.backbone.hooked(compare):
            risk = self.task.risks(self(batch.x), batch.y).mean()
        penalty = torch.stack(bounds).sum()
        return {"loss": risk + self.weight * penalty, "risk": risk, "penalty": penalty}
