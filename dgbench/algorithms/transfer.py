"""Transferability (Zhang et al., NeurIPS 2021): no head near the trained one should make the domains' risks differ.

Each step minimises the risk, then the gap between the highest and lowest risk under a rival head. The rival then starts
from the head again and widens the gap, within a distance of `delta`.
"""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, descend
from dgbench.errors import require


class Transfer(Algorithm):
    def __init__(self, task: Task, weight: float, delta: float, d_steps: int, lr_d: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "transfer needs two source domains or more")
        self.weight, self.delta, self.d_steps, self.lr_d = weight, delta, d_steps, lr_d
        self.rival = copy.deepcopy(self.head)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [*self.backbone.parameters(), *self.head.parameters()]}]

    def gap(self, z: Tensor, y: Tensor) -> Tensor:
        risk = self.task.risks(self.rival(z), y)
        return self.weight * (risk.max() - risk.min())

    def widen(self, z: Tensor, y: Tensor) -> None:
        self.rival.load_state_dict(self.head.state_dict())
        rival, head = list(self.rival.parameters()), list(self.head.parameters())
        for _ in range(self.d_steps):
            gradients = torch.autograd.grad(self.gap(z, y), rival)
            with torch.no_grad():
                offsets = [r.add(g, alpha=self.lr_d) - h for r, g, h in zip(rival, gradients, head, strict=True)]
                within = (self.delta / get_total_norm(offsets, foreach=False)).clamp_max(1)
                for r, h, offset in zip(rival, head, offsets, strict=True):
                    r.copy_(h.addcmul(offset, within))

    def update(self, batch: Batch) -> Terms:
        descend(risk := self.task.risks(self(batch.x), batch.y).mean(), self.optimizer)
        descend(gap := self.gap(self.features(batch.x), batch.y), self.optimizer)
        self.rival.zero_grad()
        with torch.no_grad():
            z = self.features(batch.x)
        self.widen(z, batch.y)
        return {"loss": risk, "gap": gap}
