"""The interface of weight averaging."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm
from dgbench.backbones.wrapper import batch_norms

Weights = dict[str, Tensor]


class Moment(NamedTuple):
    step: int
    weights: Callable[[], Weights]  # the model's own tensors, not copies
    validation_loss: Callable[[], float]  # of those weights, on the sources


class Averaging:
    """Averages no weights; subclasses do. Evaluations score the average, and training goes on without it."""

    version = 1
    final_only = False  # whether a rule may choose only the last evaluation
    refreshes_batch_norm = False  # whether the final average gets statistics of its own

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}  # goes into checkpoints: tensors, numbers, and lists and dicts of them

    def before_backbone_trains(self, moment: Moment) -> None:
        """Before the first step, or the first after `head_steps`."""

    def after_step(self, moment: Moment) -> None:
        pass

    def weights(self) -> Weights | None:
        """What evaluations should score instead of the current weights."""
        return None


def blend(average: Weights, weights: Weights, share: float) -> None:
    """Move `average` that share of the way to `weights`. An empty one becomes a copy. Counters are left out."""
    for name, weight in weights.items():
        if name in average and average[name].shape == weight.shape:
            average[name].lerp_(weight, share)
        elif weight.is_floating_point():
            average[name] = weight.clone()


@torch.no_grad()
def refresh_batch_norms(model: Algorithm, batches: Iterable[Tensor]) -> None:
    """Give each live batch norm of the backbone the mean of its statistics over these [domain, image, ...] inputs."""
    momenta = {norm: norm.momentum for norm in batch_norms(model.backbone) if norm.training}
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None
    for x in batches if momenta else ():
        model.predict(x.flatten(0, 1))
    for norm, momentum in momenta.items():
        norm.momentum = momentum
