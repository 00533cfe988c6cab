"""Building a run's backbone, algorithm and averaging."""

import re
from functools import partial

import torch
from torch import Tensor

from dgbench import code, components, heads
from dgbench.algorithms.base import Algorithm
from dgbench.algorithms.task import Task
from dgbench.averaging.base import Averaging
from dgbench.backbones.build import feature_backbone, image_backbone, is_small, text_embedder
from dgbench.backbones.tuning import choose_trainable
from dgbench.backbones.wrapper import Backbone
from dgbench.errors import require
from dgbench.keys import Recipe
from dgbench.rules import rules_of
from dgbench.run import Run
from dgbench.speed.accelerate import accelerate
from dgbench.training.hardware import has_bf16, seed_generators

CPU = torch.device("cpu")


def uses_bf16(run: Run, backbone: Backbone, device: torch.device) -> bool:
    precision = run.training.precision
    return precision == "bf16" or (precision == "auto" and has_bf16(device) and not is_small(backbone))


def algorithm_class(run: Run) -> type[Algorithm]:
    factory = components.locate(run.algorithm.target)
    require(
        isinstance(factory, type) and issubclass(factory, Algorithm),
        f"{run.algorithm.target} must be a subclass of dgbench.Algorithm",
    )
    return factory


def make_backbone(run: Run, device: torch.device, blank: bool = False) -> Backbone:
    """The network that sees the images. Frozen, it is the same for every seed."""
    frozen = run.training.frozen
    seed_generators(CPU, 0 if frozen else run.seed, "backbone")
    backbone = image_backbone(run, blank)
    if not frozen:
        seed_generators(CPU, run.seed, "tune")  # cached weights draw fewer numbers than those that are loaded
        choose_trainable(backbone, run.training)
    backbone.to(device)
    built_in = components.is_built_in(run.backbone.target)
    accelerate(backbone, bf16=uses_bf16(run, backbone, device), built_in=built_in)
    return backbone.eval().requires_grad_(False) if frozen else backbone


def make_algorithm(run: Run, device: torch.device, base: Backbone | Tensor, blank: bool = False) -> Algorithm:
    """On a backbone, or on top of frozen features. One seed gives every method the same initial weights."""
    _require_recipe_applies(run)
    embed = text_embedder(run, blank) if run.has_text_head else None
    seed_generators(CPU, run.seed, "algorithm")
    task = Task(
        backbone=feature_backbone(run, base) if isinstance(base, Tensor) else base,
        classes=run.model_classes,
        domains=run.sources,
        most_domains=run.training.domains_in_a_step(len(run.sources)),
        num_images=run.images,
        make_head=partial(components.build, run.head, embed=embed) if run.head else heads.linear,
        **{name: getattr(run.training, name) for name in rules_of(Recipe)},
    )
    model = components.build(run.algorithm, task)
    return (model.float() if device.type == "mps" else model).to(device)  # Apple's GPUs have no float64


def _require_recipe_applies(run: Run) -> None:
    """A method that computes its own cross-entropy would ignore label smoothing."""
    target = run.algorithm.target
    if not run.training.label_smoothing or components.is_built_in(target):
        return
    text = b"".join(code.sources(target).files.values())
    parents = algorithm_class(run).mro()
    inherits_loss = any(components.is_built_in(kind.__module__) for kind in parents[: parents.index(Algorithm)])
    has_own_loss = re.search(rb"(?i)cross_?entropy|nll_?loss|risks\(", text)
    require(
        re.search(rb"task\.risks\(|label_smoothing", text) or (inherits_loss and not has_own_loss),
        f"{target} would ignore label_smoothing; compute its loss with self.task.risks(logits, y), "
        "or pass on self.task.label_smoothing",
    )


def make_averaging(run: Run) -> Averaging:
    return components.build(run.averaging, steps=run.training.steps) if run.averaging else Averaging()
