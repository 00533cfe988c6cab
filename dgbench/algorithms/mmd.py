"""Maximum mean discrepancy (Li et al., CVPR 2018): the biased squared MMD under a sum of Gaussian kernels."""

import torch
from torch import Tensor

from dgbench.algorithms.alignment import FeatureAlignment
from dgbench.algorithms.base import widest


def mmd(a: Tensor, b: Tensor, lowest: int = -3) -> Tensor:
    """The kernels are exp(-gamma d^2), with gamma each power of 10 from `lowest` to 3."""
    z = torch.cat([a, b]).to(widest(a))  # gamma = 1000 magnifies the rounding of distances near 0
    norms = z.square().sum(1)
    squared = (norms[:, None] + norms - 2 * z @ z.T).clamp_min(0)
    gamma = torch.logspace(lowest, 3, 4 - lowest, dtype=z.dtype, device=z.device).view(-1, 1, 1)
    k = (-gamma * squared).clamp_min(-60).exp().sum(0).to(a.dtype)  # the clamp keeps out slow, denormal numbers
    n = len(a)
    return k[:n, :n].mean() + k[n:, n:].mean() - 2 * k[:n, n:].mean()


class MMD(FeatureAlignment):
    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        return mmd(a, b)
