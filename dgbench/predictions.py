"""What a run predicted for each image that it scored. Metrics other than accuracy follow from these."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dgbench.files import atomic
from dgbench.store import CONFUSION, PREDICTIONS, Record


@dataclass
class Predictions:
    """Images are in the order of the record's parts. Classes are positions in the run's list."""

    paths: list[str]
    labels: np.ndarray
    predicted: list[np.ndarray] = field(default_factory=list)  # by evaluation; leave-one-out may choose any
    confidence: dict[int, np.ndarray] = field(default_factory=dict)  # by step, for those that the other rules choose

    def keep_confidence(self, steps: Iterable[int]) -> None:
        self.confidence = {step: self.confidence[step] for step in steps}

    def save(self, record: Record) -> None:
        small = np.min_scalar_type(len(record.run.classes))
        arrays: dict[str, Any] = {
            "paths": np.frombuffer("\0".join(self.paths).encode(), np.uint8),
            "labels": self.labels.astype(small),
            "predicted": np.array(self.predicted, small),
            "steps": np.array(list(self.confidence)),
            "confidence": np.array(list(self.confidence.values()), np.float32),
        }
        with atomic(record.folder / PREDICTIONS) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, record: Record) -> Self | None:
        if not (stored := record.arrays(PREDICTIONS)):
            return None
        confidence = dict(zip(stored["steps"].tolist(), stored["confidence"], strict=True))
        return cls(
            stored["paths"].tobytes().decode().split("\0"), stored["labels"], list(stored["predicted"]), confidence
        )


def confusion(record: Record, evaluation: int, column: int) -> np.ndarray | None:
    """Counts as [true class, predicted class], for one part."""
    if predictions := Predictions.load(record):
        start, classes = sum(record.sizes[:column]), len(record.run.classes)
        part = slice(start, start + record.sizes[column])
        pairs = predictions.labels[part].astype(int) * classes + predictions.predicted[evaluation][part]
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)
    stored = record.arrays(CONFUSION)
    return stored["counts"][evaluation, column] if stored else None
