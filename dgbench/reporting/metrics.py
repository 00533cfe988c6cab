"""Metrics other than accuracy, from confusion counts as [true class, predicted class].

Each runs from 0 to 1, over the classes that scikit-learn would count.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def balanced_accuracy(counts: np.ndarray) -> float:
    true = counts.sum(1)
    return np.mean(counts.diagonal()[true > 0] / true[true > 0])


def macro_f1(counts: np.ndarray) -> float:
    both = counts.sum(1) + counts.sum(0)
    return np.mean(2 * counts.diagonal()[both > 0] / both[both > 0])


class Metric(NamedTuple):
    title: str
    function: Callable[[np.ndarray], float]

    def percent(self, counts: np.ndarray | None) -> float:
        return math.nan if counts is None else 100 * self.function(counts)


METRICS = {
    "balanced_accuracy": Metric("Balanced accuracy", balanced_accuracy),
    "macro_f1": Metric("Macro F1", macro_f1),
}
