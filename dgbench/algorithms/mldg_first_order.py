"""First-order MLDG, as behind DomainBed's published row.

The gradient is the mean over pairs of domains of grad L_i(theta) + beta grad L_j(theta').
"""

import torch
from torch import foreach
from torch.func import functional_call

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, add_gradients, random_cycle, trainable
from dgbench.errors import require


class FirstOrderMLDG(Algorithm):
    def __init__(self, task: Task, beta: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "mldg_first_order needs two source domains or more")
        self.beta = beta

    def backward(self, batch: Batch) -> Terms:
        task, theta = self.task, trainable(self)
        weights, total = list(theta.values()), batch.x.new_zeros(())
        for i, j in (pairs := random_cycle(len(batch.x))):
            inner = task.risks(self(batch.x[i]), batch.y[i]) / len(pairs)
            gradients = torch.autograd.grad(inner, weights, materialize_grads=True)
            with torch.no_grad():  # the first step of a fresh Adam
                g = foreach.add(foreach.mul(gradients, len(pairs)), weights, alpha=task.weight_decay)
                stepped = foreach.addcdiv(weights, g, foreach.add(foreach.abs(g), 1e-8), value=-task.lr)
            named = {name: weight.requires_grad_() for name, weight in zip(theta, stepped, strict=True)}
            outer = self.beta * task.risks(functional_call(self, named, (batch.x[j],)), batch.y[j]) / len(pairs)
            after = torch.autograd.grad(outer, stepped, materialize_grads=True)
            add_gradients(weights, foreach.add(gradients, after))
            total += inner.detach() + outer.detach()
        return {"loss": total}
