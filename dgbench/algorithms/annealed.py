"""The objective that IRM and VREx share: mean risk + w_t * penalty."""

from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class AnnealedPenalty(Algorithm):
    """w_t is 1 before `anneal_steps` and `penalty_weight` from then on."""

    def __init__(self, task: Task, penalty_weight: float, anneal_steps: int) -> None:
        super().__init__(task)
        require(penalty_weight >= 0, "algorithm.penalty_weight must not be negative")
        require(anneal_steps >= 0, "algorithm.anneal_steps must not be negative")
        self.penalty_weight, self.anneal_steps = penalty_weight, anneal_steps
        self.restart_step = anneal_steps  # Adam's moments do not fit the jump in the gradient's size
        self.full_objective = 0 if penalty_weight == 1 else anneal_steps

    def penalty(self, logits: Tensor, y: Tensor, risk: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, batch: Batch) -> Terms:
        logits = self(batch.x)
        risk = self.task.risks(logits, batch.y)
        penalty = self.penalty(logits, batch.y, risk)
        weight = self.penalty_weight if batch.step >= self.anneal_steps else 1.0
        return {"loss": risk.mean() + weight * penalty, "risk": risk.mean(), "penalty": penalty}
