"""Small networks, trained from scratch."""

from collections import OrderedDict
from itertools import pairwise

from torch import Tensor, nn


def cnn(channels: list[int], image_size: int) -> nn.Module:
    """Each block halves the resolution."""
    blocks: OrderedDict[str, nn.Module] = OrderedDict()
    for number, (before, after) in enumerate(pairwise([3, *channels]), 1):
        conv = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
        blocks[f"block{number}"] = nn.Sequential(conv, nn.BatchNorm2d(after), nn.ReLU())
    if image_size > 2 ** (len(channels) + 1):
        blocks["pool"] = nn.AdaptiveAvgPool2d(2)
    blocks["flatten"] = nn.Flatten()
    return nn.Sequential(blocks)


def mlp(hidden: list[int], image_size: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), *dense([3 * image_size**2, *hidden]))


def dense(widths: list[int]) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))


def identity(width: int) -> nn.Linear:
    layer = nn.Linear(width, width, bias=False)
    nn.init.eye_(layer.weight)
    return layer


class Residual(nn.Sequential):
    """The input plus what dense layers make of it, which starts at zero."""

    def __init__(self, widths: list[int]) -> None:
        back = nn.Linear(widths[-1], widths[0], bias=False)
        nn.init.zeros_(back.weight)
        super().__init__(dense(widths), back)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
