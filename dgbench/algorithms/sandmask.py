"""SAND-mask (Shahtalebi et al., 2021): AND-mask with a soft edge, which is softer where the gradients' sizes differ."""

from torch import Tensor

from dgbench.algorithms.andmask import ANDMask
from dgbench.algorithms.base import Task
from dgbench.errors import require


class SANDMask(ANDMask):
    def __init__(self, task: Task, tau: float, k: float) -> None:
        super().__init__(task, tau)
        require(task.domains_per_step >= 2, "sandmask needs two source domains or more")
        require(tau < 1 and k > 0, "sandmask masks every weight unless algorithm.tau is below 1 and k above 0")
        self.k = k

    def mask(self, gradients: Tensor, agreement: Tensor) -> Tensor:
        variance = (gradients - gradients.mean(0)).square_().sum(0) / (len(gradients) - 1)  # Tensor.var is far slower
        return (self.k * (agreement - self.tau) / variance).tanh_().nan_to_num_().clamp_min_(0)
