"""The one training loop. It steps and evaluates; what is recorded, saved and shown is up to its observers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgbench.algorithms.base import Batch, widest
from dgbench.averaging.base import Averaging, Moment, refresh_batch_norms
from dgbench.training.evaluate import Score, predict, score
from dgbench.training.hardware import seed_generators, threads
from dgbench.training.model import make_averaging
from dgbench.training.setup import Setup
from dgbench.training.state import live_weights, load_method_state, method_state, restore, snapshot
from dgbench.training.update import train_step


class Observer:
    """Watches a trainer, and never changes what it computes."""

    @contextmanager
    def watching(self, trainer: "Trainer", until: int) -> Iterator[None]:
        """Around the loop."""
        yield

    def on_evaluation(self, trainer: "Trainer", scores: list[Score], terms: dict[str, float]) -> None:
        """The model holds the weights that were scored, and `trainer.step` is the step just taken."""

    def on_step(self, trainer: "Trainer") -> None:
        """`trainer.step` is the number of steps taken."""


class Trainer:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.run, self.algorithm = setup, setup.run, setup.algorithm
        self.averaging = make_averaging(setup.run) if setup.algorithm.trains else Averaging()
        self.step = 0
        self.totals: dict[str, tuple[Tensor, int]] = {}  # each term's sum and count since the last evaluation
        self.diverged = False

    def train(self, observers: Sequence[Observer] = (), until: int | None = None) -> None:
        """Run up to, but not including, step `until`; by default to the end."""
        training = self.run.training
        until = training.last_step + 1 if until is None else until
        batches = self.setup.sampler.batches(range(self.step, until), self.algorithm.strong_view)
        with threads(self.setup.threads), closing(batches), ExitStack() as stack:
            for observer in observers:
                stack.enter_context(observer.watching(self, until))
            while self.step < until and not self.diverged:
                if self.algorithm.trains:
                    self._update(next(batches))
                    if training.evaluates(self.step):
                        self._evaluate(observers)
                    self.step += 1
                else:
                    self._evaluate(observers)
                    self.step = training.last_step + 1
                for observer in observers:
                    observer.on_step(self)

    def _update(self, batch: Batch) -> None:
        if self.step == self.run.training.head_steps:
            self.averaging.before_backbone_trains(self._moment())
        seed_generators(self.setup.device, self.run.seed, self.step)
        for name, value in train_step(self.algorithm, batch).items():
            total, steps = self.totals.get(name, (0, 0))
            self.totals[name] = total + torch.as_tensor(value).detach().mean(dtype=widest(batch.x)), steps + 1
        self.averaging.after_step(self._moment())

    def _moment(self) -> Moment:
        return Moment(self.step, lambda: live_weights(self.algorithm), self._validation_loss)

    def scores(self, parts: list[np.ndarray]) -> list[Score]:
        views = self.setup.views
        logits = predict(self.algorithm, views.plain_batches, parts, views.chunk)
        return [
            score(piece, self.setup.labels[rows], self.run.unseen) for piece, rows in zip(logits, parts, strict=True)
        ]

    def _validation_loss(self) -> float:
        return fmean(result.loss for result in self.scores(list(self.setup.fold.validation.values())))

    @contextmanager
    def averaged(self, final: bool = False) -> Iterator[None]:
        """The model holds the averaged weights, if there are any."""
        average = self.averaging.weights()
        if average:
            current = snapshot(self.algorithm)
            restore(self.algorithm, current | average)
        if average and final and self.averaging.refreshes_batch_norm:
            steps = self.run.training.steps
            refresh_batch_norms(
                self.algorithm, (self.setup.sampler.batch(steps + n).x for n in range(max(1, steps // 10)))
            )
        yield
        if average:
            restore(self.algorithm, current)

    def _evaluate(self, observers: Sequence[Observer]) -> None:
        terms = {name: total.item() / steps for name, (total, steps) in self.totals.items()}
        self.totals = {}
        with self.averaged(final=self.step == self.run.training.last_step):
            scores = self.scores(list(self.setup.fold.scored.values()))
            # The validation parts come first. What the target's loss does must not end a run.
            losses = [terms.get("loss", 0), *(result.loss for result in scores[: len(self.setup.fold.validation)])]
            self.diverged = not all(map(math.isfinite, losses))
            for observer in () if self.diverged else observers:
                observer.on_evaluation(self, scores, terms)

    def state_dict(self) -> dict[str, Any]:
        method = method_state(self.algorithm)
        return {"step": self.step, "totals": self.totals, "method": method, "averaging": self.averaging.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_method_state(self.algorithm, state["method"])
        self.step, self.totals, self.averaging.state = state["step"], state["totals"], state["averaging"]
