"""Methods whose objective changes at one step."""

from typing import NamedTuple

from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class Annealed(Algorithm):
    """At `anneal_steps` the optimizer starts afresh, at the rate `late_lr` if there is one."""

    def __init__(self, task: Task, anneal_steps: int, late_lr: float | None = None) -> None:
        super().__init__(task)
        require(anneal_steps >= 0, "algorithm.anneal_steps must not be negative")
        require(late_lr is None or late_lr > 0, "algorithm.late_lr must be above 0")
        self.anneal_steps, self.late_lr, self.full_objective = anneal_steps, late_lr, anneal_steps
        self.restart_step = anneal_steps  # Adam's moments do not fit the jump in the gradient's size

    def update(self, batch: Batch) -> Terms:
        if self.late_lr and batch.step >= self.anneal_steps:
            self.optimizer.param_groups[0]["lr"] = self.late_lr
        return super().update(batch)


class Pass(NamedTuple):
    """Each with a leading domain dimension."""

    z: Tensor
    logits: Tensor
    risk: Tensor


class AnnealedPenalty(Annealed):
    """Mean risk + w_t * penalty, where w_t is `early_weight` before `anneal_steps` and `penalty_weight` from then on.

    `original` follows the IRM paper's code, which divides the objective by a w_t above 1 and restarts no optimizer.
    """

    early_weight = 1.0

    def __init__(
        self, task: Task, penalty_weight: float, anneal_steps: int, late_lr: float | None = None, original: bool = False
    ) -> None:
        super().__init__(task, anneal_steps, late_lr)
        require(penalty_weight >= 0, "algorithm.penalty_weight must not be negative")
        self.penalty_weight, self.original = penalty_weight, original
        self.full_objective = 0 if penalty_weight == self.early_weight else anneal_steps
        self.restart_step = None if original else anneal_steps

    def penalty(self, batch: Batch, seen: Pass) -> Tensor:
        raise NotImplementedError

    def objective(self, batch: Batch, seen: Pass) -> Terms:
        weight = self.penalty_weight if batch.step >= self.anneal_steps else self.early_weight
        penalty = self.penalty(batch, seen)
        loss = seen.risk.mean() + weight * penalty
        if self.original and weight > 1:
            loss = loss / weight
            self.optimizer.param_groups[0]["weight_decay"] = self.task.weight_decay / weight
        return {"loss": loss, "risk": seen.risk.mean(), "penalty": penalty}

    def loss(self, batch: Batch) -> Terms:
        logits = self.head(z := self.features(batch.x))
        return self.objective(batch, Pass(z, logits, self.task.risks(logits, batch.y)))
