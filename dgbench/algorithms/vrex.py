"""Variance risk extrapolation (Krueger et al., ICML 2021): the domains' risks should be equal."""

from torch import Tensor

from dgbench.algorithms.annealed import AnnealedPenalty, Pass
from dgbench.algorithms.base import Batch


class VREx(AnnealedPenalty):
    def penalty(self, batch: Batch, seen: Pass) -> Tensor:
        if self.original:  # the mean squared gap between two risks
            return 2 * seen.risk.var()
        return seen.risk.var(correction=0)
