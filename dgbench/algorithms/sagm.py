"""Sharpness-aware gradient matching (Wang et al., CVPR 2023).

The step follows the mean of the gradients at theta and at theta + (rho / |g| - alpha) g.
"""

import torch
from torch.func import functional_call
from torch.nn.utils import get_total_norm

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, add_gradients, trainable


class SAGM(Algorithm):
    def __init__(self, task: Task, rho: float, alpha: float) -> None:
        super().__init__(task)
        self.rho, self.alpha = rho, alpha

    def backward(self, batch: Batch) -> Terms:
        theta = trainable(self)
        risk = self.task.risks(self(batch.x), batch.y).mean()
        halves = torch.autograd.grad(risk / 2, list(theta.values()), materialize_grads=True)
        reach = 2 * (self.rho / (2 * get_total_norm(halves) + 1e-12) - self.alpha)
        moved = {name: theta[name].addcmul(half, reach) for name, half in zip(theta, halves, strict=True)}
        statistics = {name: value.clone() for name, value in self.named_buffers()}  # only the first pass updates them
        perturbed = self.task.risks(functional_call(self, moved | statistics, (batch.x,)), batch.y).mean()
        (perturbed / 2).backward()
        add_gradients(list(theta.values()), halves)
        return {"loss": risk, "perturbed": perturbed}
