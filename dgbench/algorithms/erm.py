"""Empirical risk minimisation: the mean of the domains' risks."""

from dgbench.algorithms.base import Algorithm, Batch, Terms, risks


class ERM(Algorithm):
    def loss(self, batch: Batch) -> Terms:
        return {"loss": risks(self(batch.x), batch.y).mean()}
