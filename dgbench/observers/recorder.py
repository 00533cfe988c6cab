"""Keeping a run's record, predictions and chosen weights."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dgbench.datasets.folds import Parts
from dgbench.metrics import METRICS, Outcome
from dgbench.predictions import MOST_PROBABILITIES, Predictions
from dgbench.selection import choosable_steps, kept
from dgbench.store import Record
from dgbench.training.evaluate import Score
from dgbench.training.setup import Setup
from dgbench.training.state import Weights, save_weights, snapshot
from dgbench.training.trainer import Observer, Trainer

SAVE_SECONDS = 10  # between two updates of the record, for `dgbench status`
BY_STEP = ("confidence", "probabilities")


def _stored(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None  # JSON has no NaN


class Recorder(Observer):
    def __init__(self, record: Record, setup: Setup, parts: Parts | None = None, keep_step: int | None = None):
        """It keeps the weights of `keep_step` if given, or else those that the protocol selects, if asked to."""
        self.record, self.keep_step = record, keep_step
        self.best: tuple[int, Weights] | None = None
        fold, labels, classes = setup.fold, setup.labels, record.run.classes
        parts = parts or fold.scored
        record.environment, record.set_aside, record.leaked = setup.environment, fold.set_aside, fold.leaked
        record.parts, record.sizes = [list(part) for part in parts], [len(rows) for rows in parts.values()]
        record.class_counts = [np.bincount(labels[rows], minlength=len(classes)).tolist() for rows in parts.values()]
        trained = np.bincount(labels[np.concatenate(list(fold.training.values()))], minlength=len(classes))
        record.untrained = [name for name, images in zip(classes, trained, strict=True) if not images]
        rows = np.concatenate(list(parts.values()))
        catalog = setup.dataset.catalog
        self.predictions = Predictions(catalog.names[rows].tolist(), labels[rows], catalog.units[rows].astype(np.int32))
        self.labels = [labels[part] for part in parts.values()]

    @contextmanager
    def watching(self, trainer: Trainer, until: int) -> Iterator[None]:
        self.record.first_choice = trainer.run.training.last_step if trainer.averaging.final_only else 0
        self.record.full_objective = trainer.algorithm.full_objective
        self.clock = self.saved = time.monotonic()
        yield
        if trainer.diverged:
            self.record.cause = f"the loss was not finite by step {trainer.step - 1}"

    def add(self, step: int, scores: list[Score], terms: dict[str, float]) -> None:
        record, predictions = self.record, self.predictions
        record.steps.append(step)
        record.accuracy.append([result.accuracy for result in scores])
        record.loss.append([_stored(result.loss) for result in scores])
        record.training.append({name: _stored(value) for name, value in terms.items()})
        predictions.predicted.append(np.concatenate([result.predicted for result in scores]).astype(np.int32))
        if (metric := record.run.metric) != "accuracy":
            pairs = zip(self.labels, scores, strict=True)
            values = (METRICS[metric].function(Outcome(y, part.predicted, part.probabilities)) for y, part in pairs)
            record.scores.append([float(value) if math.isfinite(value) else None for value in values])
        probabilities = np.concatenate([result.probabilities for result in scores])
        predictions.confidence[step] = probabilities.max(1)
        if probabilities.size <= MOST_PROBABILITIES or metric == "auroc":
            predictions.probabilities[step] = probabilities
        predictions.keep(sorted(choosable_steps(record)))

    def on_evaluation(self, trainer: Trainer, scores: list[Score], terms: dict[str, float]) -> None:
        self.add(trainer.step, scores, terms)
        choice = kept(self.record) if self.keep_step is None and trainer.run.request.keep_weights else None
        if trainer.step == (choice.step if choice else self.keep_step):
            self.best = trainer.step, snapshot(trainer.algorithm)

    def on_step(self, trainer: Trainer) -> None:
        record, now = self.record, time.monotonic()
        record.seconds, self.clock = record.seconds + now - self.clock, now
        record.progress = trainer.step / (trainer.run.training.last_step + 1)
        if now - self.saved >= SAVE_SECONDS:
            record.save()
            self.saved = now

    def finish(self) -> None:
        """The record goes last: once it says finished, all else is there."""
        record = self.record
        self.predictions.save(record)
        choice = kept(record)
        if self.best and choice and choice.step == self.best[0]:
            save_weights(record.weights(self.best[0]), self.best[1])
        record.state = "diverged" if record.cause else "done"
        record.save()

    def state_dict(self) -> dict[str, Any]:
        return {
            "record": self.record.outcome(),
            "best": self.best,
            "predicted": [torch.from_numpy(labels) for labels in self.predictions.predicted],
            **{
                name: {step: torch.from_numpy(values) for step, values in getattr(self.predictions, name).items()}
                for name in BY_STEP
            },
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        record, environment = self.record, self.record.environment
        for name, value in state["record"].items():
            setattr(record, name, value)
        precisions = {*record.environment["precision"].split("+"), environment["precision"]}
        record.environment = environment | {"precision": "+".join(sorted(precisions))}
        self.best = state["best"]
        self.predictions.predicted = [labels.cpu().numpy() for labels in state["predicted"]]
        for name in BY_STEP:
            setattr(self.predictions, name, {step: part.cpu().numpy() for step, part in state.get(name, {}).items()})
