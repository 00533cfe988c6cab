"""Frozen batch norm as part of the convolution before it: the scale multiplies a weight instead of an activation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.backbones.wrapper import Call
from dgbench.torch_private import has_hooks

Pair = tuple[nn.Conv2d, nn.BatchNorm2d]
NORM = ("weight", "bias", "running_mean", "running_var")


@dataclass(frozen=True)
class FoldedNorms:
    """For networks where a batch norm that is declared right after a convolution also runs right after it."""

    inner: Call

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        pairs = [] if getattr(net, "grad_checkpointing", False) else list(foldable(net))
        for (conv, norm), scale, bias in folds(pairs, watched=is_watched(net)):
            conv.forward, norm.forward = partial(_folded, conv, scale, bias), _unchanged  # type: ignore[method-assign,assignment]
        try:
            return self.inner(net, x)
        finally:
            for conv, norm in pairs:
                del conv.forward, norm.forward


def _altered(module: nn.Module) -> bool:
    """Whether a method has hooked it or replaced its call."""
    return has_hooks(module) or "forward" in vars(module)


def is_watched(net: nn.Module) -> bool:
    return any(map(_altered, net.modules()))


def foldable(net: nn.Module) -> Iterator[Pair]:
    """The pairs that are frozen, and that no method has hooked or altered."""
    for parent in net.modules():
        for conv, norm in pairwise(parent.children()):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                frozen = not norm.training and norm.running_mean is not None and norm.affine
                altered = _altered(conv) or _altered(norm)
                if frozen and conv.bias is None and conv.padding_mode == "zeros" and not altered:
                    yield conv, norm


def folds(pairs: list[Pair], watched: bool) -> Iterator[tuple[Pair, Tensor, Tensor]]:
    """With each pair's scale and bias. A hook may cut the graph, and what lies before the cut must get no gradient."""
    alike = defaultdict(list)
    for conv, norm in pairs:
        alike[watched and norm, norm.eps, norm.weight.requires_grad, norm.bias.requires_grad].append((conv, norm))
    for group in alike.values():
        yield from zip(group, *_scales_and_biases(group), strict=True)


def _scales_and_biases(pairs: list[Pair]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    norms = [norm for _, norm in pairs]
    weight, bias, mean, variance = (torch.cat([getattr(norm, name) for norm in norms]) for name in NORM)
    scale, widths = weight * torch.rsqrt(variance + norms[0].eps), [len(norm.weight) for norm in norms]
    return scale.view(-1, 1, 1, 1).split(widths), (bias - mean * scale).split(widths)


def _folded(conv: nn.Conv2d, scale: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    bias = bias.to(x.dtype)  # under torch.func.vmap, conv2d checks this before autocast has its turn
    return F.conv2d(x, conv.weight * scale, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def _unchanged(x: Tensor) -> Tensor:
    return x
