"""What an algorithm sees of a network: inputs in, fp32 features out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.errors import require, unknown


@cache
def _compiled(mode: str) -> Callable[[nn.Module, Tensor], Tensor]:
    """One function for all networks, so that later runs of the same shape reuse the first one's kernels."""
    return torch.compile(lambda net, x: net(x), mode=mode)


class Backbone(nn.Module):
    """Takes pixels in 0 to 1. Normalisation, memory format and precision are handled here, around the plain network."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        net: nn.Module,
        input_shape: Sequence[int],
        mean: Tensor,
        std: Tensor,
        stages: Sequence[str] = (),
        freeze_bn: bool = False,
    ) -> None:
        super().__init__()
        names = dict(net.named_modules())
        for name in stages:
            if name not in names:
                raise unknown("stage", name, dict(net.named_children()))
        self.net, self.input_shape, self.stages, self.freeze_bn = net, tuple(input_shape), list(stages), freeze_bn
        self.bf16 = self.has_hooks = False
        self.compile_mode: str | None = None
        self.register_buffer("mean", mean)
        self.register_buffer("std", std)
        self.stage_shapes: list[torch.Size] = []  # without the batch dimension
        with torch.no_grad(), self.eval().hooked(lambda _, output: self.stage_shapes.append(output.shape[1:])):
            features = self(mean.new_zeros(1, *input_shape))
        require(features.ndim == 2, f"a backbone must return [image, feature], not the shape {list(features.shape)}")
        self.width = features.shape[1]
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.mean).div_(self.std)
        if x.ndim == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        # Compiled code does not notice new hooks. Evaluation is not compiled, so that an exported model repeats it.
        compiled = self.compile_mode and self.training and not self.has_hooks
        net = partial(_compiled(self.compile_mode), self.net) if compiled else self.net
        if not self.bf16:
            return net(x).clone() if compiled else net(x)  # a CUDA graph writes over its last output
        with torch.autocast(x.device.type, torch.bfloat16):
            return net(x).to(torch.float32, copy=True)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.freeze_bn:
            for norm in batch_norms(self):
                norm.eval()
        return self

    @contextmanager
    def hooked(self, function: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
        """Call `function(number, output)` after each stage. What it returns, if anything, replaces the output."""
        with ExitStack() as hooks:
            hooks.callback(setattr, self, "has_hooks", self.has_hooks)
            self.has_hooks = True
            for number, name in enumerate(self.stages):

                def hook(module: nn.Module, inputs: tuple, output: Tensor, number: int = number) -> Tensor | None:
                    return function(number, output)

                hooks.enter_context(self.net.get_submodule(name).register_forward_hook(hook))
            yield


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]
