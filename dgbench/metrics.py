"""Scores from 0 to 1, by scikit-learn. NaN where the images do not define one.

scikit-learn is slow to import, and most commands need only the names.
"""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class Outcome(NamedTuple):
    """Of some images."""

    true: "np.ndarray"
    predicted: "np.ndarray"
    probabilities: "np.ndarray | None" = None  # [image, class]
    groups: "np.ndarray | None" = None

    def of(self, images: "np.ndarray | slice") -> "Outcome":
        return Outcome(*(None if part is None else part[images] for part in self))  # type: ignore[arg-type]

    @property
    def present(self) -> list[int]:
        return sorted(set(self.true.tolist()))


def _scored(name: str, *arguments: Any, **options: Any) -> Any:
    import sklearn.metrics

    with warnings.catch_warnings(action="ignore"):  # that a site lacks a class, or has nearly one for each image
        return getattr(sklearn.metrics, name)(*arguments, **options)


def accuracy(outcome: Outcome) -> float:
    return int((outcome.true == outcome.predicted).sum()) / len(outcome.true)


def balanced_accuracy(outcome: Outcome) -> float:
    return _scored("balanced_accuracy_score", outcome.true, outcome.predicted)


def macro_f1(outcome: Outcome) -> float:
    """Over the classes that occur or are predicted."""
    return _scored("f1_score", outcome.true, outcome.predicted, average="macro")


def wilds_f1(outcome: Outcome) -> float:
    """Over the classes that occur."""
    return _scored("f1_score", outcome.true, outcome.predicted, labels=outcome.present, average="macro")


def worst_class(outcome: Outcome) -> float:
    return _scored("recall_score", outcome.true, outcome.predicted, labels=outcome.present, average=None).min()


def auroc(outcome: Outcome) -> float:
    """Each class that occurs against the rest, averaged."""
    p, present = outcome.probabilities, outcome.present
    if p is None or len(present) < 2 or not math.isfinite(p.sum()):
        return math.nan
    labels = [1] if p.shape[1] == 2 else present
    return sum(_scored("roc_auc_score", outcome.true == label, p[:, label]) for label in labels) / len(labels)


class Metric(NamedTuple):
    title: str
    function: Callable[[Outcome], float]

    def percent(self, outcome: Outcome | None) -> float:
        return math.nan if outcome is None else 100 * float(self.function(outcome))


METRICS = {
    "accuracy": Metric("Accuracy", accuracy),
    "balanced_accuracy": Metric("Balanced accuracy", balanced_accuracy),
    "macro_f1": Metric("Macro F1", macro_f1),
    "worst_class": Metric("Worst-class recall", worst_class),
    "auroc": Metric("AUROC", auroc),
    "wilds_f1": Metric("Macro F1 as in WILDS", wilds_f1),
}
