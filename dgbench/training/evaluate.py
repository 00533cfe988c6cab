"""Scoring a model."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.datasets.splits import Split
from dgbench.files import atomic
from dgbench.pipeline.views import Views, at_fixed_size, chunks
from dgbench.progress import bar
from dgbench.store import CONFUSION, Record


class Score(NamedTuple):
    accuracy: float
    loss: float
    confusion: np.ndarray  # [true class, predicted class]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)


def outputs(function: Callable[[Tensor], Tensor], views: Views, rows: np.ndarray) -> Tensor:
    parts = bar(chunks(rows, views.chunk), "evaluating", total=math.ceil(len(rows) / views.chunk))
    return torch.cat([at_fixed_size(function, views.plain(part), views.chunk) for part in parts])


def score(logits: Tensor, labels: np.ndarray) -> Score:
    logits, classes = logits.cpu(), logits.shape[1]
    confusion = np.bincount(labels * classes + logits.argmax(1).numpy(), minlength=classes**2).reshape(classes, classes)
    loss = F.cross_entropy(logits, torch.from_numpy(labels)).item()
    return Score(int(confusion.trace()) / len(labels), loss, confusion.astype(np.int32))


def evaluate(model: nn.Module, views: Views, labels: np.ndarray, parts: Split) -> list[Score]:
    with evaluating(model):
        logits = outputs(model, views, np.concatenate(list(parts.values())))
    pieces = logits.split([len(rows) for rows in parts.values()])
    return [score(piece, labels[rows]) for piece, rows in zip(pieces, parts.values(), strict=True)]


def _stored(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None  # JSON has no NaN


def note_scores(record: Record, step: int, parts: Split, scores: list[Score], terms: dict[str, float]) -> np.ndarray:
    """Add an evaluation to the record, and return its confusion counts."""
    record.parts, record.sizes = [list(part) for part in parts], [len(rows) for rows in parts.values()]
    record.steps.append(step)
    record.accuracy.append([result.accuracy for result in scores])
    record.loss.append([_stored(result.loss) for result in scores])
    record.training.append({name: _stored(value) for name, value in terms.items()})
    return np.stack([result.confusion for result in scores])


def save_confusions(record: Record, confusions: list[np.ndarray]) -> None:
    with atomic(record.folder / CONFUSION) as file:
        np.savez_compressed(file, counts=np.array(confusions))
