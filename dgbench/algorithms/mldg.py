"""Meta-learning for domain generalization (Li et al., AAAI 2018): F(theta) + beta G(theta - inner_lr grad F(theta))."""

import torch
from torch import Tensor
from torch.func import functional_call

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, trainable
from dgbench.algorithms.second_order import twice_differentiable
from dgbench.errors import require


class MLDG(Algorithm):
    def __init__(self, task: Task, beta: float, inner_lr: float, meta_test_domains: int) -> None:
        """A negative `meta_test_domains` means all but that many."""
        super().__init__(task)
        require(task.domains_per_step >= 2, "mldg needs two source domains or more")
        require(
            0 < abs(meta_test_domains) < task.domains_per_step,
            f"algorithm.meta_test_domains must leave some of the {task.domains_per_step} sources on each side",
        )
        self.beta, self.inner_lr, self.meta_test_domains = beta, inner_lr, meta_test_domains

    def split(self) -> tuple[list[int], list[int]]:
        order = torch.randperm(self.task.domains_per_step).tolist()
        return order[self.meta_test_domains :], order[: self.meta_test_domains]

    def loss(self, batch: Batch) -> Terms:
        def risk(domains: list[int], weights: dict[str, Tensor]) -> Tensor:
            x, y = (torch.stack([values[domain] for domain in domains]) for values in (batch.x, batch.y))
            return self.task.risks(functional_call(self, weights, (x,)), y).mean()

        meta_train, meta_test = self.split()
        theta = trainable(self)
        with twice_differentiable():
            f = risk(meta_train, {})
        gradients = torch.autograd.grad(f, list(theta.values()), create_graph=True, materialize_grads=True)
        stepped = {name: theta[name].sub(g, alpha=self.inner_lr) for name, g in zip(theta, gradients, strict=True)}
        g = risk(meta_test, stepped)
        return {"loss": f + self.beta * g, "meta_train": f, "meta_test": g}
