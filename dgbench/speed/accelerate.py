"""The small levers, and the choice among all of them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.backbones.wrapper import Backbone, Call, plain_call
from dgbench.speed.folding import FoldedNorms, is_watched
from dgbench.speed.fused import FusedResNet, can_fuse, layout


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
class ClassTokenLast:
    """For a ViT that is read at its class token: no other token needs the last block's MLP."""

    inner: Call

    def __call__(self, net: Any, x: Tensor) -> Tensor:
        if is_watched(net) or getattr(net, "global_pool", "") != "token" or net.grad_checkpointing:
            return self.inner(net, x)
        mlp = net.blocks[-1].mlp
        mlp.forward = lambda tokens, whole=mlp.forward: whole(tokens[:, :1])  # the residual sum broadcasts it
        try:
            return self.inner(net, x)
        finally:
            del mlp.forward


def accelerate(backbone: Backbone, *, bf16: bool, built_in: bool = False) -> None:
    """Choose the levers for a backbone that lies on its device. One that is not `built_in` may be wired in any way."""
    net: Any = backbone.net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    kind = f"{type(net).__module__}.{type(net).__name__}"  # timm is slow to import
    call: Call = plain_call
    if built_in and backbone.freeze_bn and kind == "timm.models.resnet.ResNet":
        call = FoldedNorms(call)
        if bf16 and can_fuse(net):
            call = FusedResNet(call, layout(net))
    if built_in and kind == "timm.models.vision_transformer.VisionTransformer" and hasattr(net.blocks[-1], "mlp"):
        call = ClassTokenLast(call)
    if bf16:
        call = InBf16(call)
    if bf16 and backbone.mean.device.type == "cpu":  # there, plain products are far faster than fused attention
        for module in net.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False  # type: ignore[assignment]
    backbone.call = ChannelsLast(call)
