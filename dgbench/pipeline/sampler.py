"""Which examples a step trains on, and how they are augmented: a pure function of seed and step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import Views
from dgbench.run import VIEWS


@dataclass(frozen=True)
class Batch:
    x: Tensor  # [domain, image, ...], pixels in 0 to 1
    y: Tensor  # [domain, image]
    step: int
    index: Tensor  # [domain, image]: rows of the dataset, the same at every step and for every seed
    domain: Tensor  # [domain]: positions in task.domains
    x_strong: Tensor | None = None  # the same images, for methods that ask for the strong view


@dataclass(kw_only=True)
class Sampler:
    """Equal batches from each domain, with replacement."""

    views: Views
    labels: np.ndarray
    domains: list[np.ndarray]  # the rows to train on
    batch_size: int
    seed: int
    class_balanced: bool
    device: torch.device

    def __post_init__(self) -> None:
        labels = self.labels
        rarity = [1 / np.bincount(labels[rows])[labels[rows]] for rows in self.domains if self.class_balanced]
        self.cumulative = [weights.cumsum() / weights.sum() for weights in rarity]

    def rows(self, step: int) -> np.ndarray:
        draws = np.random.default_rng([self.seed, step]).random((len(self.domains), self.batch_size))
        if self.cumulative:
            picks = [shares[:-1].searchsorted(draw) for shares, draw in zip(self.cumulative, draws, strict=True)]
        else:
            picks = [(draw * len(rows)).astype(int) for rows, draw in zip(self.domains, draws, strict=True)]
        return np.stack([rows[pick] for rows, pick in zip(self.domains, picks, strict=True)])

    def batch(self, step: int, strong: bool = False) -> Batch:
        rows = self.rows(step)

        def view(number: int) -> Tensor:
            # A stream per view, so that a method with a second view gets the same first one as the others.
            random = np.random.default_rng([self.seed, step, 1 + number])
            return self.views.augmented(VIEWS[number], rows.ravel(), random).unflatten(0, rows.shape)

        return Batch(
            x=view(0),
            y=to_device(self.labels[rows], self.device),
            step=step,
            index=to_device(rows, self.device),
            domain=torch.arange(len(rows), device=self.device),
            x_strong=view(1) if strong else None,
        )
