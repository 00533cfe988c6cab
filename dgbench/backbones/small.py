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


def mnist_cnn() -> nn.Module:
    """The shape of DomainBed's network for MNIST."""
    blocks: OrderedDict[str, nn.Module] = OrderedDict()
    for number, (before, after) in enumerate(pairwise([3, 64, 128, 128, 128]), 1):
        conv = nn.Conv2d(before, after, 3, stride=2 if number == 2 else 1, padding=1)
        blocks[f"block{number}"] = nn.Sequential(conv, nn.ReLU(), nn.GroupNorm(8, after))
    blocks["pool"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(blocks)


class RedAndGreen(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :2].flatten(1)


def irm_mlp(width: int, image_size: int) -> nn.Module:
    """The IRM paper's network for ColoredMNIST."""
    layers = dense([2 * image_size**2, width, width])
    for layer in (layer for layer in layers if isinstance(layer, nn.Linear)):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(RedAndGreen(), *layers)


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
