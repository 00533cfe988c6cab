"""Small networks, trained from scratch."""

from collections import OrderedDict
from itertools import pairwise

from torch import nn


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
