"""The one update path: a method's own `update`, with the shared recipe applied to every optimizer step inside it."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from dgbench.algorithms.base import Algorithm, Terms
from dgbench.pipeline.sampler import Batch
from dgbench.training.state import held

Group = dict[str, Any]


def rate_factor(model: Algorithm, step: int) -> float:
    """What multiplies every learning rate at this step. An adaptation, past the last step, trains at the full rate."""
    task = model.task
    if step >= task.steps:
        return 1.0
    if model.restart_step and step >= model.restart_step:
        step -= model.restart_step
    warm_up = min(1.0, (step + 1) / task.warmup_steps) if task.warmup_steps else 1.0
    return warm_up * ((1 + math.cos(math.pi * step / task.steps)) / 2 if task.schedule == "cosine" else 1.0)


class _Recipe:
    """Hooks that give an optimizer adjusted groups for the length of its step, so that the method's own rates stay."""

    def __init__(self, model: Algorithm, step: int, more_gradient: Callable[[], None] | None) -> None:
        self.model, self.task, self.more_gradient = model, model.task, more_gradient
        self.factor, self.head_only = rate_factor(model, step), step < model.task.head_steps
        self.depth: dict[Optimizer, int] = defaultdict(int)  # a subclass's step may call its parent's
        self.swapped: dict[Optimizer, tuple[list[Group], list[tuple[Group, Group]]]] = {}

    def before(self, optimizer: Optimizer, arguments: tuple, options: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        self.depth[optimizer] += 1
        if self.depth[optimizer] > 1:
            return arguments, options
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        closure: Any = arguments[1] if len(arguments) > 1 else options.get("closure")

        def closure_then_edit() -> Any:
            loss = closure()
            self._edit_gradients(weights)
            return loss

        if callable(closure):  # the gradient is not there yet
            arguments, options = arguments[:1], options | {"closure": closure_then_edit}
        else:
            self._edit_gradients(weights)
        pairs = [(group, adjusted) for group in optimizer.param_groups for adjusted in self._adjusted(group)]
        self.swapped[optimizer] = optimizer.param_groups, pairs
        optimizer.param_groups = [adjusted for _, adjusted in pairs]
        return arguments, options

    def _edit_gradients(self, weights: list[Tensor]) -> None:
        if self.more_gradient or self.head_only:
            backbone = set(self.model.backbone.parameters())
            in_backbone = backbone & set(weights)
            if self.more_gradient and (in_backbone or not backbone):
                add, self.more_gradient = self.more_gradient, None
                add()
            for weight in in_backbone if self.head_only else ():
                weight.grad = None
        if self.task.clip_norm:
            torch.nn.utils.clip_grad_norm_(weights, self.task.clip_norm)

    def _adjusted(self, group: Group) -> list[Group]:
        scale = group.get("lr_scale", 1)
        if self.task.head_lr is None:
            return [group if self.factor == scale == 1 else group | {"lr": group["lr"] * self.factor * scale}]
        head = set(self.model.head.parameters())
        rest = [weight for weight in group["params"] if weight not in head]
        return [
            group | {"params": rest, "lr": group["lr"] * self.factor * scale},
            group
            | {
                "params": [weight for weight in group["params"] if weight in head],
                "lr": self.task.head_lr * self.factor,
            },
        ]

    def after(self, optimizer: Optimizer, *_: Any) -> None:
        self.depth[optimizer] -= 1
        if not self.depth[optimizer]:
            optimizer.param_groups, pairs = self.swapped.pop(optimizer)
            for group, adjusted in pairs:  # some optimizers keep state in their groups
                group |= {key: value for key, value in adjusted.items() if key not in ("params", "lr")}


def train_step(model: Algorithm, batch: Batch, more_gradient: Callable[[], None] | None = None) -> Terms:
    """`more_gradient` is called once, when the backbone's gradient is in place and about to be used."""
    if batch.step == model.restart_step and batch.step < model.task.steps:
        for optimizer in held(model, Optimizer).values():
            optimizer.state.clear()
    recipe = _Recipe(model, batch.step, more_gradient)
    with register_optimizer_step_pre_hook(recipe.before), register_optimizer_step_post_hook(recipe.after):
        return model.update(batch) or {}
