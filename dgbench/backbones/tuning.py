"""Which of a backbone's weights train: all, the later stages, none, or low-rank additions."""

import torch
from torch import Tensor, nn

from dgbench.backbones.wrapper import Backbone
from dgbench.errors import require, require_extra
from dgbench.keys import Training


def choose_trainable(backbone: Backbone, training: Training) -> None:
    if training.tune == "head":
        backbone.requires_grad_(False)
    elif training.tune == "lora":
        add_lora(backbone.net, training.lora_rank)
    if training.frozen_stages:
        _freeze_through(backbone, training.frozen_stages)


def _freeze_through(backbone: Backbone, stages: int) -> None:
    require(stages < len(backbone.stages), f"frozen_stages must be below the backbone's {len(backbone.stages)} stages")
    *_, last = backbone.net.get_submodule(backbone.stages[stages - 1]).modules()
    for module in backbone.net.modules():
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(False)
        if module is last:
            return


class QueryKeyValue(nn.Module):
    """An attention's fused projection as three layers, so that two of them can be adapted."""

    def __init__(self, fused: nn.Linear) -> None:
        super().__init__()
        for part, name in enumerate(("query", "key", "value")):
            layer = nn.Linear(fused.in_features, fused.out_features // 3, fused.bias is not None, device="meta")
            layer.load_state_dict(
                {key: value.chunk(3)[part].clone() for key, value in fused.state_dict().items()}, assign=True
            )
            self.add_module(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([layer(x) for layer in self.children()], -1)


def add_lora(net: nn.Module, rank: int) -> None:
    """LoRA (Hu et al., ICLR 2022) on query and value. Without those, on the linear and convolutional layers."""
    require_extra("peft", "lora", "tune=lora")
    from peft import LoraConfig, inject_adapter_in_model
    from timm.models.vision_transformer import Attention

    targets = []
    for name, module in list(net.named_modules()):
        if type(module) is Attention:
            module.add_module("qkv", QueryKeyValue(module.qkv))
            targets += [f"{name}.qkv.query", f"{name}.qkv.value"]
    targets = targets or [name for name, module in net.named_modules() if _is_dense(module)]
    require(targets, "tune=lora needs a backbone with attention, linear or convolutional layers")
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), net)


def _is_dense(module: nn.Module) -> bool:
    """The convolution that takes the image has too few inputs for a lower rank."""
    return type(module) is nn.Linear or (type(module) is nn.Conv2d and module.groups == 1 and module.in_channels > 3)
