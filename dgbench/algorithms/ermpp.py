"""ERM++ (Teterwak et al., WACV 2025): ERM after a spell for the head alone. Its config has the rest of the recipe."""

from dgbench.algorithms.base import Batch, Task, Terms
from dgbench.algorithms.erm import ERM


class ERMPlusPlus(ERM):
    def __init__(self, task: Task, linear_lr: float) -> None:
        super().__init__(task)
        self.linear_lr, self.restart_step = linear_lr, task.head_steps

    def update(self, batch: Batch) -> Terms:
        self.optimizer.param_groups[0]["lr"] = self.linear_lr if batch.step < self.task.head_steps else self.task.lr
        return super().update(batch)
