"""Inter-environmental gradient alignment (Koyama and Yamaguchi, 2020): mean risk + weight * sum_e |g_e - mean g|^2."""

import torch

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, add_gradients, trainable
from dgbench.algorithms.second_order import twice_differentiable
from dgbench.errors import require


class IGA(Algorithm):
    def __init__(self, task: Task, penalty_weight: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "iga needs two source domains or more")
        self.penalty_weight = penalty_weight

    def backward(self, batch: Batch) -> Terms:
        weights = list(trainable(self).values())
        with twice_differentiable():
            risks = [self.task.risks(self(x), y) for x, y in zip(batch.x, batch.y, strict=True)]
        by_domain = [torch.autograd.grad(risk, weights, create_graph=True, materialize_grads=True) for risk in risks]
        stacks = [torch.stack(gradients) for gradients in zip(*by_domain, strict=True)]
        means = [stack.detach().mean(0) for stack in stacks]  # the gaps sum to 0, so the mean passes no gradient on
        penalty = torch.stack([(stack - mean).square().sum() for stack, mean in zip(stacks, means, strict=True)]).sum()
        add_gradients(weights, means)
        (self.penalty_weight * penalty).backward()
        risk = torch.stack(risks).mean()
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}
