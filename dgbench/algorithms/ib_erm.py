"""ERM with an information bottleneck (Ahuja et al., NeurIPS 2021): features should vary little within a domain."""

from torch import Tensor

from dgbench.algorithms.annealed import AnnealedPenalty, Pass
from dgbench.algorithms.base import Batch, Task
from dgbench.errors import require


class IBERM(AnnealedPenalty):
    early_weight = 0.0

    def __init__(self, task: Task, penalty_weight: float, anneal_steps: int) -> None:
        super().__init__(task, penalty_weight, anneal_steps)
        require(task.batch_size >= 2, "a variance needs batch_size=2 or more")

    def penalty(self, batch: Batch, seen: Pass) -> Tensor:
        return seen.z.var(1).mean()
