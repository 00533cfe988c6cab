"""Spectral decoupling (Pezeshki et al., NeurIPS 2021): mean risk + weight * the mean squared logit."""

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms


class SD(Algorithm):
    def __init__(self, task: Task, penalty_weight: float) -> None:
        super().__init__(task)
        self.penalty_weight = penalty_weight

    def loss(self, batch: Batch) -> Terms:
        logits = self(batch.x)
        risk, penalty = self.task.risks(logits, batch.y).mean(), logits.square().mean()
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}
