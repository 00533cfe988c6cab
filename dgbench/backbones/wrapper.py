"""What an algorithm sees of a network: inputs in, fp32 features out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from dgbench.errors import require, unknown
from dgbench.torch_private import BatchNorm

Call = Callable[[nn.Module, Tensor], Tensor]


def plain_call(net: nn.Module, x: Tensor) -> Tensor:
    return net(x)


class Backbone(nn.Module):
    """A plain network with its normalisation. It takes pixels in 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        net: nn.Module,
        input_shape: Sequence[int],
        mean: Tensor,
        std: Tensor,
        *,
        stages: Sequence[str] = (),
        freeze_bn: bool = False,
    ) -> None:
        super().__init__()
        names = dict(net.named_modules())
        for name in stages:
            if name not in names:
                raise unknown("stage", name, dict(net.named_children()))
        self.net, self.input_shape, self.stages, self.freeze_bn = net, tuple(input_shape), list(stages), freeze_bn
        self.call: Call = plain_call  # dgbench.speed puts a faster one here
        self.register_buffer("mean", mean)
        self.register_buffer("std", std)
        self.stage_shapes: list[torch.Size] = []  # without the batch dimension
        with torch.no_grad(), self.eval().hooked(lambda _, output: self.stage_shapes.append(output.shape[1:])):
            features = self(mean.new_zeros(1, *input_shape))
        require(features.ndim == 2, f"a backbone must return [image, feature], not the shape {list(features.shape)}")
        self.width = features.shape[1]
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.net, (x - self.mean).div_(self.std))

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
            for number, name in enumerate(self.stages):

                def hook(module: nn.Module, inputs: tuple, output: Tensor, number: int = number) -> Tensor | None:
                    return function(number, output)

                hooks.enter_context(self.net.get_submodule(name).register_forward_hook(hook))
            yield

    def add_input_channel(self) -> None:
        """A fourth channel, which is not normalised. Its filters start as the first channel's."""
        conv = next((module for module in self.net.modules() if isinstance(module, nn.Conv2d)), None)
        require(
            conv is not None and conv.in_channels == 3,
            "this method needs a trainable backbone that starts with a convolution",
        )
        assert conv is not None
        filters = torch.cat([conv.weight, conv.weight[:, :1]], 1).detach()
        conv.in_channels, conv.weight = 4, nn.Parameter(filters, conv.weight.requires_grad)
        self.mean, self.std = (
            torch.cat([self.mean, self.mean.new_zeros(1, 1, 1)]),
            torch.cat([self.std, self.std.new_ones(1, 1, 1)]),
        )


def batch_norms(model: nn.Module) -> list[BatchNorm]:
    return [module for module in model.modules() if isinstance(module, BatchNorm)]
