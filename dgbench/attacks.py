"""Attacks within an L-infinity bound.

FGSM (Goodfellow et al., 2015), BIM (Kurakin et al., 2017) and PGD (Madry et al., 2018) differ only in settings.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.algorithms.base import Algorithm
from dgbench.errors import require


class Attack:
    """Signed gradient steps on the pixels. `epsilon` is in levels of 255, and `step_size` a share of it."""

    version = 1

    def __init__(self, model: Algorithm, epsilon: float, steps: int, step_size: float, random_start: bool) -> None:
        require(0 <= epsilon <= 255, "attack.epsilon is in pixel levels, from 0 to 255")
        require(steps >= 1 and step_size > 0, "attack.steps and attack.step_size must be above 0")
        self.model = model.eval().requires_grad_(False)
        self.bound, self.steps, self.step_size, self.random_start = epsilon / 255, steps, step_size, random_start

    def perturb(self, clean: Tensor, y: Tensor) -> Tensor:
        if not self.bound:
            return clean
        low, high = (clean - self.bound).clamp_min(0), (clean + self.bound).clamp_max(1)
        x = (clean + torch.empty_like(clean).uniform_(-self.bound, self.bound) * self.random_start).clamp(low, high)
        for _ in range(self.steps):
            x.requires_grad_()
            # In float64, or the gradient of a confident prediction rounds to the wrong direction.
            (gradient,) = torch.autograd.grad(F.cross_entropy(self.model.predict(x).double(), y, reduction="sum"), x)
            x = (x.detach() + self.step_size * self.bound * gradient.sign()).clamp(low, high)
        return x
