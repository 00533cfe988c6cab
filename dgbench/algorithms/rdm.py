"""Risk distribution matching (Nguyen et al., WACV 2024): the worst domain's losses should be spread like all losses."""

from dgbench.algorithms.annealed import Annealed
from dgbench.algorithms.base import Batch, Task, Terms
from dgbench.algorithms.mmd import mmd
from dgbench.errors import require


class RDM(Annealed):
    def __init__(
        self, task: Task, penalty_weight: float, variance_weight: float, anneal_steps: int, late_lr: float | None
    ) -> None:
        super().__init__(task, anneal_steps, late_lr)
        require(task.batch_size >= 2, "a variance needs batch_size=2 or more")
        self.penalty_weight, self.variance_weight = penalty_weight, variance_weight

    def loss(self, batch: Batch) -> Terms:
        losses = self.task.risks(self(batch.x)[..., None, :], batch.y[..., None])  # [domain, image]
        if batch.step < self.anneal_steps:
            return {"loss": losses.mean()}
        worst = losses.index_select(0, losses.mean(1).argmax(0, keepdim=True))
        penalty, variance = mmd(worst.view(-1, 1), losses.view(-1, 1), lowest=-4), losses.var() + worst.var()
        loss = losses.mean() + self.penalty_weight * penalty + self.variance_weight * variance
        return {"loss": loss, "risk": losses.mean(), "penalty": penalty}
