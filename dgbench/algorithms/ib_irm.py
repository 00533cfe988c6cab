"""IRM with an information bottleneck (Ahuja et al., NeurIPS 2021): the penalties of IRM and of IB-ERM together."""

from dgbench.algorithms.annealed import Pass
from dgbench.algorithms.base import Batch, Task, Terms
from dgbench.algorithms.irm import IRM


class IBIRM(IRM):
    def __init__(
        self, task: Task, penalty_weight: float, anneal_steps: int, ib_weight: float, ib_anneal_steps: int
    ) -> None:
        super().__init__(task, penalty_weight, anneal_steps)
        self.ib_weight, self.ib_anneal_steps = ib_weight, ib_anneal_steps
        self.full_objective = max(self.full_objective, ib_anneal_steps)

    def objective(self, batch: Batch, seen: Pass) -> Terms:
        terms, variance = super().objective(batch, seen), seen.z.var(1).mean()
        weight = self.ib_weight if batch.step >= self.ib_anneal_steps else 0.0
        return terms | {"loss": terms["loss"] + weight * variance, "variance": variance}

    def update(self, batch: Batch) -> Terms:
        if batch.step == self.ib_anneal_steps:  # as at IRM's own switch
            self.optimizer.state.clear()
        return super().update(batch)
