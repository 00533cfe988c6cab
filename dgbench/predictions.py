"""What a run predicted for each image that it scored. Any metric follows from these."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np

from dgbench.files import atomic
from dgbench.metrics import Outcome
from dgbench.store import CONFUSION, PREDICTIONS, Record

MOST_PROBABILITIES = 2_000_000  # images times classes; past this, they are kept only under metric=auroc


@dataclass
class Predictions:
    """Images are in the order of the record's parts. Classes are positions in the run's list."""

    paths: list[str]
    labels: np.ndarray
    groups: np.ndarray | None  # equal for images that are not independent
    predicted: list[np.ndarray] = field(default_factory=list)  # by evaluation; leave-one-out may choose any
    # These two are by step, for those that the other rules choose.
    confidence: dict[int, np.ndarray] = field(default_factory=dict)
    probabilities: dict[int, np.ndarray] = field(default_factory=dict)

    def keep(self, steps: Iterable[int]) -> None:
        self.confidence = {step: self.confidence[step] for step in steps}
        self.probabilities = {step: values for step, values in self.probabilities.items() if step in self.confidence}

    def save(self, record: Record) -> None:
        small = np.min_scalar_type(len(record.run.classes))
        arrays: dict[str, Any] = {
            "paths": np.frombuffer("\0".join(self.paths).encode(), np.uint8),
            "labels": self.labels.astype(small),
            "groups": self.groups,
            "predicted": np.array(self.predicted, small),
            "steps": np.array(list(self.confidence)),
            "confidence": np.array(list(self.confidence.values()), np.float32),
        }
        arrays |= {f"probabilities-{step}": values for step, values in self.probabilities.items()}
        with atomic(record.folder / PREDICTIONS) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, record: Record) -> Self | None:
        if not (stored := record.arrays(PREDICTIONS)):
            return None
        steps = stored["steps"].tolist()
        return cls(
            paths=stored["paths"].tobytes().decode().split("\0"),
            labels=stored["labels"],
            groups=stored.get("groups"),
            predicted=list(stored["predicted"]),
            confidence=dict(zip(steps, stored["confidence"], strict=True)),
            probabilities={step: stored[name] for step in steps if (name := f"probabilities-{step}") in stored},
        )


loaded = lru_cache(maxsize=32)(Predictions.load)  # a run that holds out many sites fills many cells


def span(record: Record, column: int) -> slice:
    start = sum(record.sizes[:column])
    return slice(start, start + record.sizes[column])


def outcome(record: Record, evaluation: int, column: int) -> Outcome | None:
    """Of one part."""
    if stored := loaded(record):
        probabilities = stored.probabilities.get(record.steps[evaluation])
        whole = Outcome(stored.labels, stored.predicted[evaluation], probabilities, stored.groups)
        return whole.of(span(record, column))
    if not (old := record.arrays(CONFUSION)):
        return None
    counts = old["counts"][evaluation, column]
    true, predicted = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(counts))
    return Outcome(true, predicted)
