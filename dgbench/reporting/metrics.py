"""Metrics other than accuracy, from confusion counts."""

import math

import numpy as np


def class_metrics(counts: np.ndarray | None) -> tuple[float, float]:
    """Balanced accuracy and macro F1 in percent, over the classes that scikit-learn would count."""
    if counts is None:
        return math.nan, math.nan
    right, true, predicted = counts.diagonal(), counts.sum(1), counts.sum(0)
    seen = true + predicted > 0
    return 100 * np.mean(right[true > 0] / true[true > 0]), 100 * np.mean(2 * right[seen] / (true + predicted)[seen])
