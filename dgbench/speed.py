"""Ways to run a plain network faster. Each wraps a call and leaves the network as it is, so a method sees no change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.backbones.wrapper import Backbone, Call, plain_call
from dgbench.torch_private import has_hooks

Pair = tuple[nn.Conv2d, nn.BatchNorm2d]


@dataclass(frozen=True)
class ChannelsLast:
    inner: Call

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        # By permuting, since torch.func.vmap has no memory formats.
        return self.inner(net, x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2) if x.ndim == 4 else x)


@dataclass(frozen=True)
class InBf16:
    inner: Call

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            return self.inner(net, x).to(torch.float32, copy=True)


@dataclass(frozen=True)
class FoldedNorms:
    """Frozen batch norm as part of the convolution before it: the scale multiplies a weight instead of an activation.

    For networks where a batch norm that is declared right after a convolution also runs right after it.
    """

    inner: Call

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        pairs = [] if getattr(net, "grad_checkpointing", False) else list(_foldable(net))
        for group in _alike(pairs, watched=any(map(_altered, net.modules()))):
            for (conv, norm), scale, bias in zip(group, *_scales_and_biases(group), strict=True):
                conv.forward, norm.forward = partial(_folded, conv, scale, bias), _unchanged  # type: ignore[method-assign,assignment]
        try:
            return self.inner(net, x)
        finally:
            for conv, norm in pairs:
                del conv.forward, norm.forward


def _altered(module: nn.Module) -> bool:
    """Whether a method has hooked it or replaced its call."""
    return has_hooks(module) or "forward" in vars(module)


def _foldable(net: nn.Module) -> Iterator[Pair]:
    """The pairs that are frozen, and that no method has hooked or altered."""
    for parent in net.modules():
        for conv, norm in pairwise(parent.children()):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                frozen = not norm.training and norm.running_mean is not None and norm.affine
                altered = _altered(conv) or _altered(norm)
                if frozen and conv.bias is None and conv.padding_mode == "zeros" and not altered:
                    yield conv, norm


def _alike(pairs: list[Pair], watched: bool) -> Iterable[list[Pair]]:
    """Those that can be folded at once. A hook may cut the graph, and what lies before the cut must get no gradient."""
    groups = defaultdict(list)
    for conv, norm in pairs:
        groups[watched and norm, norm.eps, norm.weight.requires_grad, norm.bias.requires_grad].append((conv, norm))
    return groups.values()


def _scales_and_biases(pairs: list[Pair]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    norms, names = [norm for _, norm in pairs], ("weight", "bias", "running_mean", "running_var")
    weight, bias, mean, variance = (torch.cat([getattr(norm, name) for norm in norms]) for name in names)
    scale, widths = weight * torch.rsqrt(variance + norms[0].eps), [len(norm.weight) for norm in norms]
    return scale.view(-1, 1, 1, 1).split(widths), (bias - mean * scale).split(widths)


def _folded(conv: nn.Conv2d, scale: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    return F.conv2d(x, conv.weight * scale, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def _unchanged(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class ClassTokenLast:
    """For a ViT that is read at its class token: no other token needs the last block's MLP."""

    inner: Call

    def __call__(self, net: Any, x: Tensor) -> Tensor:
        watched = any(map(_altered, net.modules()))
        if watched or getattr(net, "global_pool", "") != "token" or net.grad_checkpointing:
            return self.inner(net, x)
        mlp = net.blocks[-1].mlp
        mlp.forward = lambda tokens, whole=mlp.forward: whole(tokens[:, :1])  # the residual sum broadcasts it
        try:
            return self.inner(net, x)
        finally:
            del mlp.forward


@cache
def _compiled_call(mode: str) -> Callable[[nn.Module, Tensor], Tensor]:
    """One function for all networks, so that later runs of the same shape reuse the first one's kernels."""
    return torch.compile(plain_call, mode=mode)


@dataclass(frozen=True)
class Compiled:
    inner: Call  # for evaluation, which an exported model must repeat, and under hooks, which compiled code misses
    mode: str

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        if not net.training or any(map(has_hooks, net.modules())):
            return self.inner(net, x)
        return _compiled_call(self.mode)(net, x).clone()  # a CUDA graph writes over its last output


def accelerate(backbone: Backbone, *, bf16: bool, built_in: bool = False, compile: bool | str = False) -> None:
    """Choose the levers for a backbone that lies on its device. One that is not `built_in` may be wired in any way."""
    net: Any = backbone.net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    kind = f"{type(net).__module__}.{type(net).__name__}"  # timm is slow to import
    call: Call = plain_call
    if built_in and backbone.freeze_bn and kind == "timm.models.resnet.ResNet":
        call = FoldedNorms(call)
    if built_in and kind == "timm.models.vision_transformer.VisionTransformer" and hasattr(net.blocks[-1], "mlp"):
        call = ClassTokenLast(call)
    if compile:
        call = Compiled(call, "reduce-overhead" if compile == "cuda_graphs" else "default")
    if bf16:
        call = InBf16(call)
    if bf16 and backbone.mean.device.type == "cpu":  # there, plain products are far faster than fused attention
        for module in net.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False  # type: ignore[assignment]
    backbone.call = ChannelsLast(call)
