"""The interface of an adaptation method, and the target domain as such a method sees it: without labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dgbench.algorithms.base import Algorithm
from dgbench.pipeline.sampler import Sampler
from dgbench.pipeline.views import Views
from dgbench.training.evaluate import predict


@dataclass
class Target:
    """Images are addressed by position. Their order says nothing about their labels."""

    views: Views
    rows: np.ndarray
    random: np.random.Generator
    strong_random: np.random.Generator  # apart, so that the OCR term leaves its host's draws alone

    def sample(self, size: int) -> np.ndarray:
        return self.random.integers(len(self.rows), size=size)

    def stream(self, size: int) -> Iterator[np.ndarray]:
        """Every image once, in batches of at most `size`."""
        return iter(np.array_split(np.arange(len(self.rows)), math.ceil(len(self.rows) / size)))

    def plain(self, images: np.ndarray) -> Tensor:
        return self.views.plain(self.rows[images])

    def augmented(self, images: np.ndarray, view: str = "ordinary") -> Tensor:
        return self.views.augmented(view, self.rows[images], self.random)

    def strong(self, images: np.ndarray) -> Tensor:
        return self.views.augmented("strong", self.rows[images], self.strong_random)


class Adaptation:
    """Leaves the model alone; subclasses adapt it."""

    version = 1

    def __init__(self, model: Algorithm) -> None:
        self.model = model

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        """Adapt the model, and predict every image of the target."""
        return predict(self.model, target.views.plain_batches, [target.rows], target.views.chunk)[0]

    def notes(self, target: Target) -> list[str]:
        """What the table should say of this result."""
        return []


def features_and_logits(model: Algorithm, x: Tensor) -> tuple[Tensor, Tensor]:
    """The model's prediction, with the features that its head was given."""
    seen: list[Tensor] = []
    with model.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        logits = model.predict(x)
    return seen[0] if seen else model.features(x), logits
