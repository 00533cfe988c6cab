"""First-order MLDG, as behind DomainBed's published row.

The gradient is the mean over pairs of domains of grad L_i(theta) + beta grad L_j(theta').
"""

import torch
from torch.func import functional_call

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, random_cycle
from dgbench.errors import require


class FirstOrderMLDG(Algorithm):
    def __init__(self, task: Task, beta: float) -> None:
        super().__init__(task)
        require(task.num_domains >= 2, "mldg_first_order needs two source domains or more")
        self.beta = beta

    def backward(self, batch: Batch) -> Terms:
        task = self.task
        theta = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        weights = list(theta.values())
        total = batch.x.new_zeros(())
        for i, j in random_cycle(task.num_domains):
            inner = task.risks(self(batch.x[i]), batch.y[i]) / task.num_domains
            gradients = torch.autograd.grad(inner, weights, materialize_grads=True)
            stepped = {}
            for name, gradient in zip(theta, gradients, strict=True):
                # The first step of a fresh Adam.
                g = (gradient * task.num_domains).add_(theta[name].detach(), alpha=task.weight_decay)
                stepped[name] = theta[name].addcdiv(g, g.abs().add_(1e-8), value=-task.lr)
            outer = self.beta * task.risks(functional_call(self, stepped, (batch.x[j],)), batch.y[j]) / task.num_domains
            torch.autograd.backward([outer, *weights], [torch.ones_like(outer), *gradients])
            total += inner.detach() + outer.detach()
        return {"loss": total}
