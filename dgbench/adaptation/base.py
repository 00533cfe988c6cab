"""The interface of an adaptation method, and the target domain as such a method sees it: without labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm
from dgbench.algorithms.ocr import residual_entropy
from dgbench.errors import require
from dgbench.pipeline.sampler import Sampler
from dgbench.pipeline.views import Views
from dgbench.training.evaluate import evaluating, outputs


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
        return iter(np.array_split(np.arange(len(self.rows)), -(-len(self.rows) // size)))

    def plain(self, images: np.ndarray) -> Tensor:
        return self.views.plain(self.rows[images])

    def augmented(self, images: np.ndarray, view: str = "ordinary") -> Tensor:
        return self.views.augmented(view, self.rows[images], self.random)

    def strong(self, images: np.ndarray) -> Tensor:
        return self.views.augmented("strong", self.rows[images], self.strong_random)


class Adaptation:
    """As it stands, it leaves the model alone."""

    version = 1

    def __init__(self, model: Algorithm) -> None:
        self.model = model

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        """Adapt the model, and predict every image of the target."""
        with evaluating(self.model):
            return outputs(self.model, target.views, target.rows)


class WithOCR(Adaptation):
    """A method to whose loss the OCR term can be added."""

    def __init__(self, model: Algorithm, ocr: float, lambda_0: float) -> None:
        super().__init__(model)
        require(0 <= lambda_0 <= 1, "adapt.lambda_0 must lie between 0 and 1")
        self.ocr, self.lambda_0 = ocr, lambda_0

    def ocr_term(self, z: Tensor, target: Target, images: np.ndarray, progress: float) -> Tensor | float:
        if not self.ocr:
            return 0.0
        z_strong = self.model.features(target.strong(images))
        return -self.ocr * residual_entropy(self.model.head, z, z_strong, self.lambda_0, progress)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
