"""The interface of a method. Most override only `loss`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.backbones.wrapper import Backbone
from dgbench.pipeline.sampler import Batch

Terms = dict[str, Tensor]  # "loss" is minimised; all are recorded


@dataclass(frozen=True)
class Task:
    """All that a method knows of its run. The target is not part of it."""

    backbone: Backbone
    num_classes: int
    num_domains: int  # sources
    steps: int
    batch_size: int  # per domain
    lr: float
    weight_decay: float = 0.0
    dropout: float = 0.0
    optimizer: str = "adam"
    momentum: float = 0.9
    nesterov: bool = False
    schedule: str = "constant"

    def make_optimizer(self, parameters: Iterable[Any], lr: float | None = None) -> torch.optim.Optimizer:
        options: dict[str, Any] = {"lr": lr or self.lr, "weight_decay": self.weight_decay, "fused": True}
        if self.optimizer == "sgd":
            return torch.optim.SGD(parameters, momentum=self.momentum, nesterov=self.nesterov, **options)
        return torch.optim.Adam(parameters, **options)

    def rate(self, step: int) -> float:
        return self.lr * ((1 + math.cos(math.pi * step / self.steps)) / 2 if self.schedule == "cosine" else 1)


class Algorithm(nn.Module):
    """State in parameters and buffers is saved and restored. The global generators are seeded at each step."""

    version = 1  # a built-in method raises this when its results change
    strong_view = False  # whether batches carry `x_strong`
    second_order = False  # whether it differentiates through a gradient, which compiled code cannot
    restart_step: int | None = None  # the optimizer and its schedule start afresh at this step

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.backbone = task.backbone
        self.dropout = nn.Dropout(task.dropout)
        self.head = nn.Linear(task.backbone.width, task.num_classes)

    def features(self, x: Tensor) -> Tensor:
        """[..., feature], for inputs with any leading dimensions."""
        shape = self.backbone.input_shape
        z = self.dropout(self.backbone(x.flatten(0, -len(shape) - 1)))
        return z.unflatten(0, x.shape[: -len(shape)])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def loss(self, batch: Batch) -> Terms:
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, batch)")

    def backward(self, batch: Batch) -> Terms:
        """Leave the step's gradient in the parameters. Override this if it is not the gradient of one loss."""
        terms = self.loss(batch)
        terms["loss"].backward()
        return terms

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimizer's groups. A group's `lr_scale` multiplies the rate."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return self.task.make_optimizer(self.parameter_groups())

    def update(self, batch: Batch) -> Terms:
        restart = self.restart_step
        if batch.step == restart:
            self.optimizer.state.clear()
        rate = self.task.rate(batch.step - restart if restart and batch.step >= restart else batch.step)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("lr_scale", 1)
        self.optimizer.zero_grad()
        terms = self.backward(batch)
        self.optimizer.step()
        return terms


def risks(logits: Tensor, y: Tensor) -> Tensor:
    """The mean cross-entropy over images: [domain] from [domain, image, class], or a scalar from [image, class]."""
    return F.cross_entropy(logits.flatten(0, -2), y.flatten(), reduction="none").view_as(y).mean(-1)


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def random_cycle(domains: int) -> list[tuple[int, int]]:
    """The neighbouring pairs of the domains, shuffled into a ring."""
    order = torch.randperm(domains).tolist()
    return list(zip(order, order[1:] + order[:1], strict=True))
