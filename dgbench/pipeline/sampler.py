"""Which examples a step trains on, and how they are augmented: a pure function of seed and step."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dgbench.pipeline.transfer import sent, staged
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
    domains_per_step: int | None = None
    full_batch: bool = False

    def __post_init__(self) -> None:
        labels = self.labels
        rarity = [1 / np.bincount(labels[rows])[labels[rows]] for rows in self.domains if self.class_balanced]
        self.cumulative = [weights.cumsum() / weights.sum() for weights in rarity]

    def chosen(self, step: int) -> np.ndarray:
        """The step's domains."""
        count = len(self.domains)
        if (self.domains_per_step or count) >= count:
            return np.arange(count)
        random = np.random.default_rng([self.seed, step, 1 + len(VIEWS)])
        return np.sort(random.choice(count, self.domains_per_step, replace=False))

    def rows(self, step: int) -> np.ndarray:
        chosen = self.chosen(step).tolist()
        if self.full_batch:
            return np.stack([self.domains[number][: min(map(len, self.domains))] for number in chosen])
        draws = zip(
            chosen, np.random.default_rng([self.seed, step]).random((len(chosen), self.batch_size)), strict=True
        )
        return np.stack([self.domains[number][self._picks(number, draw)] for number, draw in draws])

    def _picks(self, number: int, draw: np.ndarray) -> np.ndarray:
        if self.class_balanced:
            return self.cumulative[number][:-1].searchsorted(draw)
        return (draw * len(self.domains[number])).astype(int)

    def _prepared(self, step: int, strong: bool) -> Callable[[], Batch]:
        rows = self.rows(step)
        # A stream per view, so that a method with a second view gets the same first one as the others.
        views = [
            self.views.prepared(view, rows.ravel(), np.random.default_rng([self.seed, step, number]))
            for number, view in enumerate(VIEWS[: 1 + strong], 1)
        ]
        y, index, domain = (staged(part, self.device) for part in (self.labels[rows], rows, self.chosen(step)))

        def finish() -> Batch:
            x = [view().unflatten(0, rows.shape) for view in views]
            return Batch(
                x=x[0],
                y=sent(y, self.device),
                step=step,
                index=sent(index, self.device),
                domain=sent(domain, self.device),
                x_strong=x[1] if strong else None,
            )

        return finish

    def batch(self, step: int, strong: bool = False) -> Batch:
        return self._prepared(step, strong)()

    def batches(self, steps: range, strong: bool = False) -> Generator[Batch, None, None]:
        """The same batches, read and planned ahead on other threads."""
        for finish in self.views.in_advance(partial(self._prepared, strong=strong), steps):
            yield finish()
