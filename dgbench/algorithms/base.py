"""The interface of a method. Most override only `loss`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.algorithms.task import Task
from dgbench.algorithms.task import risks as risks
from dgbench.pipeline.sampler import Batch

Terms = dict[str, Tensor]  # "loss" is minimised; all are recorded


class Algorithm(nn.Module):
    """Parameters, buffers, optimizers and schedulers are saved and restored. The generators are seeded at each step."""

    version = 1  # a built-in method raises this when its results change
    trains = True  # if not, it is scored as it was built
    strong_view = False  # whether batches carry `x_strong`
    restart_step: int | None = None  # the optimizers and their schedule start afresh at this step
    full_objective = 0  # tables flag a model that was chosen before this step

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.backbone = task.backbone
        self.dropout = nn.Dropout(task.dropout)
        self.head = task.make_head(task.backbone.width, task.classes)

    def features(self, x: Tensor) -> Tensor:
        """[..., feature], for inputs with any leading dimensions."""
        shape = self.backbone.input_shape
        z = self.dropout(self.backbone(x.flatten(0, -len(shape) - 1)))
        return z.unflatten(0, x.shape[: -len(shape)])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def predict(self, x: Tensor) -> Tensor:
        """The logits that are scored. An override gets shuffled images of one domain, and nothing else."""
        return self(x)

    def loss(self, batch: Batch) -> Terms:
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, batch)")

    def backward(self, batch: Batch) -> Terms:
        """Leave the step's gradient in the parameters. Override this if it is not the gradient of one loss."""
        terms = self.loss(batch)
        terms["loss"].backward()
        return terms

    def update(self, batch: Batch) -> Terms:
        """Override this to step several optimizers, or one several times. The run's recipe applies to each step."""
        self.optimizer.zero_grad()
        terms = self.backward(batch)
        self.optimizer.step()
        return terms

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The groups of `optimizer`, each with its own `lr` or an `lr_scale` if need be. Frozen ones may thaw later."""
        return [{"params": list(self.parameters())}]

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return self.task.make_optimizer(self.parameter_groups())


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def random_cycle(domains: int) -> list[tuple[int, int]]:
    """The neighbouring pairs of the domains, shuffled into a ring."""
    order = torch.randperm(domains).tolist()
    return list(zip(order, order[1:] + order[:1], strict=True))


def descend(loss: Tensor, *optimizers: torch.optim.Optimizer) -> None:
    """One step of these optimizers on this loss alone."""
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def widest(like: Tensor) -> torch.dtype:
    return torch.float32 if like.is_mps else torch.float64  # Apple's GPUs have no more


def trainable(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def add_gradients(weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
    """Through autograd, which lays each out in memory like its weight, as the fused optimizers need."""
    torch.autograd.backward(weights, gradients)


def errors(logits: Tensor, y: Tensor) -> Tensor:
    """Each image's cross-entropy, differentiated by its logits."""
    return logits.softmax(-1) - torch.zeros_like(logits).scatter_(-1, y[..., None], 1)


def domain_labels(batch: Batch) -> Tensor:
    """Of the flattened batch."""
    return batch.domain[:, None].expand_as(batch.y).flatten()


def by_class(y: Tensor, keys: Tensor) -> Tensor:
    """The images' positions, sorted by class and within one by `keys`."""
    order = keys.argsort(stable=True)
    return order[y[order].argsort(stable=True)]
