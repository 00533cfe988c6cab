"""A plain ResNet with frozen batch norm, in cuDNN's kernels that convolve, add and apply ReLU in one pass."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import has_torch_function

from dgbench.backbones.wrapper import Call
from dgbench.speed.folding import NORM, Pair, foldable, folds, is_watched
from dgbench.speed.replay import replayed
from dgbench.torch_private import is_transformed

PARTS = {
    *("ResNet", "Sequential", "BasicBlock", "Bottleneck", "Conv2d", "BatchNorm2d", "ReLU", "Identity"),
    *("MaxPool2d", "SelectAdaptivePool2d", "AdaptiveAvgPool2d", "Flatten"),
}
OPTIONS = ("kernel_size", "stride", "padding", "dilation", "groups", "eps")


def has_cudnn(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.backends.cudnn.enabled and not torch.version.hip


def can_fuse(net: Any) -> bool:
    """Whether a ResNet, as timm built it, lies on an NVIDIA GPU and has no part that `_resnet` would leave out."""
    convs = [part for part in net.modules() if isinstance(part, nn.Conv2d)]
    shortcuts = [part.downsample for part in net.modules() if getattr(part, "downsample", None) is not None]
    return (
        has_cudnn(convs[0].weight)
        and {type(part).__name__ for part in net.modules()} <= PARTS
        and convs[0] is net.conv1
        and isinstance(net.maxpool, nn.MaxPool2d)
        and all(conv.groups == 1 and conv.out_channels % 8 == 0 for conv in convs)
        and all(len(shortcut) == 2 for shortcut in shortcuts)
    )


def layout(net: nn.Module) -> list[tuple]:
    parts = (part for _, part in net.named_modules(remove_duplicate=False))
    return [(part, *map(vars(part).get, OPTIONS)) for part in parts]


@dataclass(frozen=True)
class FusedResNet:
    inner: Call  # for a network that a method has changed, and for a call that it could watch
    as_built: list[tuple]

    def __call__(self, net: Any, x: Tensor) -> Tensor:
        watched = is_watched(net) or is_transformed(x) or has_torch_function((x,)) or torch.is_anomaly_enabled()
        pairs, convs = list(foldable(net)), sum(isinstance(part, nn.Conv2d) for part, *_ in self.as_built)
        as_built = layout(net) == self.as_built and len(pairs) == convs
        if watched or not as_built or net.drop_rate or net.grad_checkpointing or not has_cudnn(x) or not len(x):
            return self.inner(net, x)
        inputs = [x, *(tensor for conv, norm in pairs for tensor in (conv.weight, *attrgetter(*NORM)(norm)))]
        function = partial(_resnet, net, pairs)
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
        return replayed(net, function, inputs) if trains else function(*inputs)


def _resnet(net: Any, pairs: list[Pair], x: Tensor, *tensors: Tensor) -> Tensor:
    """With these tensors in place of the network's own: for each pair, the convolution's weight and then NORM."""
    given, weights, scales, biases = iter(tensors), {}, {}, {}
    stand_ins: list[Any] = []
    for conv, norm in pairs:
        weights[conv] = next(given)
        stand_ins.append((conv, SimpleNamespace(eps=norm.eps, **{name: next(given) for name in NORM})))
    for (conv, _), scale, bias in folds(stand_ins, watched=False):
        scales[conv], biases[conv] = scale, bias

    def filters(conv: nn.Conv2d) -> Tensor:
        return (weights[conv] * scales[conv]).bfloat16()

    def conv_relu(conv: nn.Conv2d, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return _ConvRelu.apply(x, filters(conv), biases[conv].bfloat16(), shortcut, conv)

    x = net.maxpool(conv_relu(net.conv1, x.bfloat16()))
    for block in (*net.layer1, *net.layer2, *net.layer3, *net.layer4):
        *first, last = (part for part in block.children() if isinstance(part, nn.Conv2d))
        shortcut = x
        if block.downsample is not None:
            conv = block.downsample[0]
            shortcut = F.conv2d(x, filters(conv), None, conv.stride, conv.padding, conv.dilation)
            biases[last] = biases[last] + biases[conv]
        for conv in first:
            x = conv_relu(conv, x)
        x = conv_relu(last, x, shortcut)
    return net.global_pool(x)


class _ConvRelu(torch.autograd.Function):
    """relu(conv(x) + bias + shortcut)"""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shortcut: Tensor | None, conv: Any) -> Tensor:
        ctx.geometry = stride, padding, dilation = conv.stride, conv.padding, conv.dilation
        if shortcut is None:
            y = torch.cudnn_convolution_relu(x, weight, bias, stride, padding, dilation, 1)
        else:
            y = torch.cudnn_convolution_add_relu(x, weight, shortcut, 1, bias, stride, padding, dilation, 1)
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple:  # type: ignore[override]
        (x, weight, y), needs = ctx.saved_tensors, ctx.needs_input_grad
        slope = torch.ops.aten.threshold_backward(slope, y, 0)
        by_x, by_weight, _ = torch.ops.aten.convolution_backward(
            slope, x, weight, None, *ctx.geometry, False, [0, 0], 1, [*needs[:2], False]
        )
        return by_x, by_weight, _per_channel(slope) if needs[2] else None, slope if needs[3] else None, None


def _per_channel(slope: Tensor) -> Tensor:
    """In two stages, since one sum into a few channels leaves most of a GPU idle."""
    return slope.permute(0, 2, 3, 1).sum(0, dtype=torch.float32).sum((0, 1))
