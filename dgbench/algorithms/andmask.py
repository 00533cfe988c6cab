"""AND-mask (Parascandolo et al., ICLR 2021): a weight moves only where the domains' gradients agree in sign."""

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, add_gradients, trainable
from dgbench.errors import require


class ANDMask(Algorithm):
    def __init__(self, task: Task, tau: float) -> None:
        super().__init__(task)
        require(0 <= tau <= 1, "algorithm.tau must lie between 0 and 1")
        self.tau = tau

    def mask(self, gradients: Tensor, agreement: Tensor) -> Tensor:
        """`gradients` has a leading domain dimension. `agreement` is the size of their mean sign."""
        return (agreement >= self.tau).to(gradients.dtype)

    def backward(self, batch: Batch) -> Terms:
        weights, risks, by_domain, masked = list(trainable(self).values()), [], [], []
        for x, y in zip(batch.x, batch.y, strict=True):
            risks.append(self.task.risks(self(x), y))
            by_domain.append(torch.autograd.grad(risks[-1], weights, materialize_grads=True))
        for gradients in map(torch.stack, zip(*by_domain, strict=True)):
            mask = self.mask(gradients, gradients.sign().mean(0).abs_())
            masked.append(gradients.mean(0).mul_(mask).div_(mask.mean() + 1e-10))
        add_gradients(weights, masked)
        return {"loss": torch.stack(risks).mean()}
