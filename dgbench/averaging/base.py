"""The interface of weight averaging, which combines with any algorithm."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Weights = dict[str, Tensor]


class Averaging:
    """As it stands, it averages nothing."""

    version = 1

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}  # goes into checkpoints: tensors, numbers, and lists and dicts of them

    def after_step(self, step: int, weights: Callable[[], Weights], validation_loss: Callable[[], float]) -> None:
        """`validation_loss` scores the current weights on the sources."""

    def weights(self) -> Weights | None:
        """What evaluations should score instead of the current weights."""
        return None
