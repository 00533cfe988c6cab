"""A ResNet with frozen batch norm in few CUDA kernels: the same function, with fewer passes over its activations."""

from itertools import chain
from typing import Any

import torch
from timm.layers import SelectAdaptivePool2d
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn

from dgbench.backbones.fold import FoldedConv, FoldedNorm

PARTS = {ResNet, BasicBlock, Bottleneck, FoldedConv, FoldedNorm, SelectAdaptivePool2d}
PARTS |= {nn.Sequential, nn.ReLU, nn.MaxPool2d, nn.AdaptiveAvgPool2d, nn.Flatten, nn.Identity}


class ConvRelu(torch.autograd.Function):
    """relu(conv(x) + bias + shortcut). cuDNN does it in one kernel, for which torch has no derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shortcut: Tensor | None, conv: Any) -> Tensor:
        ctx.geometry = geometry = conv.stride, conv.padding, conv.dilation
        if shortcut is None:
            y = torch.cudnn_convolution_relu(x, weight, bias, *geometry, 1)
        else:
            y = torch.cudnn_convolution_add_relu(x, weight, shortcut, 1, bias, *geometry, 1)
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x, weight, y), needed = ctx.saved_tensors, ctx.needs_input_grad
        gradient = torch.ops.aten.threshold_backward(gradient, y, 0)
        of_conv = torch.ops.aten.convolution_backward(
            gradient, x, weight, [len(weight)], *ctx.geometry, False, [0, 0], 1, needed[:3]
        )
        return *of_conv, gradient if needed[3] else None, None


class FusedResNet(nn.Module):
    """Uses the network's own parameters, without calling its modules."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net: Any = net
        self.original = list(net.modules())

    @staticmethod
    def fits(net: nn.Module) -> bool:
        """Whether this is the textbook ResNet, with its batch norms folded."""
        plain = all(type(module) in PARTS and getattr(module, "groups", 1) == 1 for module in net.modules())
        return plain and type(net) is ResNet and (type(net.conv1), type(net.maxpool)) == (FoldedConv, nn.MaxPool2d)

    def matches(self, net: nn.Module) -> bool:
        """Not once a method has hooked or replaced a module, nor inside `torch.func.grad` or `vmap`."""
        modules = list(net.modules())
        hooked = any(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks for m in modules)
        return modules == self.original and not hooked and not torch._C._are_functorch_transforms_active()

    def forward(self, x: Tensor) -> Tensor:
        net = self.net
        weight, bias = _folded([module for module in net.modules() if isinstance(module, FoldedConv)], x.dtype)
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the values.
        x = net.maxpool(net.conv1._conv_forward(x, weight[net.conv1], None))
        x = (x + bias[net.conv1].view(-1, 1, 1)).relu_()
        for block in chain(net.layer1, net.layer2, net.layer3, net.layer4):
            *first, last = (module for module in block.children() if isinstance(module, FoldedConv))
            shortcut, shift = x, bias[last]
            if block.downsample:
                conv = block.downsample[-2]
                shortcut, shift = conv._conv_forward(x, weight[conv], None), shift + bias[conv]
            for conv in first:
                x = ConvRelu.apply(x, weight[conv], bias[conv], None, conv)
            x = ConvRelu.apply(x, weight[last], shift, shortcut, last)
        return x.mean((2, 3))


def _folded(convs: list[FoldedConv], dtype: torch.dtype) -> tuple[dict[nn.Module, Tensor], dict[nn.Module, Tensor]]:
    """Each convolution's weight and bias. The batch norms are worked out together, as one long vector."""
    gain, offset, mean, variance = (
        torch.cat([getattr(conv.norm, name) for conv in convs])
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    scale, widths = gain * torch.rsqrt(variance + convs[0].norm.eps), [conv.out_channels for conv in convs]
    scales, biases = scale.view(-1, 1, 1, 1).split(widths), (offset - mean * scale).to(dtype).split(widths)
    weights = [(conv.weight * factor).to(dtype) for conv, factor in zip(convs, scales, strict=True)]
    return dict(zip(convs, weights, strict=True)), dict(zip(convs, biases, strict=True))
