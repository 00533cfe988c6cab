"""Scoring a model."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm
from dgbench.pipeline.views import at_fixed_size, chunks, gathered
from dgbench.progress import bar
from dgbench.training.state import restore, snapshot

Load = Callable[[Iterable[np.ndarray]], Iterator[Tensor]]  # from batches of rows to their inputs


class Score(NamedTuple):
    accuracy: float
    loss: float
    predicted: np.ndarray
    probabilities: np.ndarray


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Afterwards each module is in the mode that the method left it in."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        model.train(modes[model])
        for module, training in modes.items():
            module.training = training


def outputs(function: Callable[[Tensor], Tensor], load: Load, rows: np.ndarray, chunk: int) -> Tensor:
    """Of a function that treats each image alone."""
    inputs = bar(load(chunks(rows, chunk)), "evaluating", total=math.ceil(len(rows) / chunk))
    return gathered((at_fixed_size(function, x, chunk) for x in inputs), len(rows))


def _predicts_each_alone(model: Algorithm, x: Tensor) -> bool:
    if type(model).predict is not Algorithm.predict:
        return False
    first, second = (model.predict(torch.cat([x, other]))[0] for other in (x, 1 - x))
    return torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)


@torch.no_grad()
def predict(
    model: Algorithm, load: Load, parts: list[np.ndarray], chunk: int, sample: Load | None = None
) -> list[Tensor]:
    """The logits of each part. No part's images affect another's, or the model.

    One image is loaded to try the model on, by `sample` if `load` is costly or draws at random.
    """
    with evaluating(model):
        (image,) = (sample or load)([parts[0][:1]])
        if _predicts_each_alone(model, image):  # then they may share batches, which is faster
            return list(outputs(model.predict, load, np.concatenate(parts), chunk).split(list(map(len, parts))))
        weights, logits = snapshot(model), []
        for rows in parts:
            order = np.random.default_rng(0).permutation(len(rows))  # rows may be sorted by class
            batches = np.array_split(rows[order], math.ceil(len(rows) / chunk))
            shuffled = gathered(map(model.predict, bar(load(batches), "evaluating", total=len(batches))), len(rows))
            logits.append(shuffled[torch.from_numpy(order.argsort())])
            restore(model, weights)
        return logits


def score(logits: Tensor, labels: np.ndarray, unseen: int = 0) -> Score:
    """`unseen` classes follow those that have logits."""
    logits = F.pad(logits.float().cpu(), (0, unseen), value=-math.inf)
    predicted, loss = logits.argmax(1).numpy(), F.cross_entropy(logits, torch.from_numpy(labels)).item()
    return Score(int((predicted == labels).sum()) / len(labels), loss, predicted, logits.softmax(1).numpy())
