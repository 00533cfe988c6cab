"""Heads: from features to logits. `head=NAME` names one, as a function of the features' width and the classes."""

from collections.abc import Sequence

from torch import nn


def linear(width: int, classes: Sequence[str]) -> nn.Module:
    return nn.Linear(width, len(classes))
