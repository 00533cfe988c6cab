"""Frozen batch norm, folded into the convolution before it.

The function, the parameters and their gradients stay the same, but the scale multiplies a small weight instead of a
large activation.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn


class FoldedConv(nn.Conv2d):
    norm: nn.BatchNorm2d

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return self._conv_forward(x, self.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale)


class FoldedNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        return x


def fold_batch_norms(net: nn.Module) -> None:
    """For networks where a batch norm that is declared right after a convolution also runs right after it."""
    for parent in net.modules():
        for conv, norm in pairwise(parent.children()):
            if type(conv) is nn.Conv2d and conv.bias is None and type(norm) is nn.BatchNorm2d:
                conv.__class__, norm.__class__ = FoldedConv, FoldedNorm
                vars(conv)["norm"] = norm  # not as a submodule, so the names in the state dict stay
