"""Empirical risk minimisation: the mean of the domains' risks."""

from dgbench.algorithms.base import Algorithm, Batch, Terms


class ERM(Algorithm):
    def loss(self, batch: Batch) -> Terms:
        return {"loss": self.task.risks(self(batch.x), batch.y).mean()}
