"""Variance risk extrapolation (Krueger et al., ICML 2021): the domains' risks should be equal."""

from torch import Tensor

from dgbench.algorithms.annealed import AnnealedPenalty


class VREx(AnnealedPenalty):
    def penalty(self, logits: Tensor, y: Tensor, risk: Tensor) -> Tensor:
        return risk.var(correction=0)
