"""Building a run's algorithm, and saving and loading its weights."""

from dataclasses import fields
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from dgbench import components
from dgbench.algorithms.base import Algorithm, Task
from dgbench.averaging.base import Averaging, Weights
from dgbench.backbones.build import feature_backbone, image_backbone, is_small
from dgbench.backbones.wrapper import Backbone
from dgbench.errors import require
from dgbench.files import write_bytes
from dgbench.run import Run
from dgbench.training.hardware import has_bf16, seed_generators

CPU = torch.device("cpu")


def make_backbone(run: Run, device: torch.device, blank: bool = False) -> Backbone:
    """The network that sees the images. Frozen, it is the same for every seed."""
    seed_generators(CPU, 0 if run["frozen"] else run.seed, "backbone")
    backbone = image_backbone(run, blank).to(device)
    auto = run["precision"] == "auto" and has_bf16(device) and not is_small(backbone)
    backbone.bf16 = auto or run["precision"] == "bf16"
    if backbone.bf16 and device.type == "cpu":  # there, plain products are far faster than the fused attention kernel
        for module in backbone.modules():
            if hasattr(module, "fused_attn"):
                vars(module)["fused_attn"] = False
    return backbone.eval().requires_grad_(False) if run["frozen"] else backbone


def make_algorithm(run: Run, device: torch.device, base: Backbone | Tensor) -> Algorithm:
    """On a backbone, or on top of frozen features. One seed gives every method the same initial weights."""
    seed_generators(CPU, run.seed, "algorithm")
    backbone = feature_backbone(run, base) if isinstance(base, Tensor) else base
    settings = {field.name: run[field.name] for field in fields(Task)[3:]}
    task = Task(backbone, len(run.classes), len(run.sources), **settings)
    factory = components.locate(run["algorithm._target_"])
    require(
        isinstance(factory, type) and issubclass(factory, Algorithm),
        f"{run['algorithm._target_']} must be a subclass of dgbench.Algorithm",
    )
    if (mode := run.request.get("compile")) and not factory.second_order:
        backbone.compile_mode = "reduce-overhead" if mode == "cuda_graphs" else "default"
    return components.build(run.group("algorithm"), task).to(device)


def make_averaging(run: Run) -> Averaging:
    return components.build(run.group("averaging")) if "averaging" in run.settings else Averaging()


def snapshot(model: torch.nn.Module) -> Weights:
    return {name: value.to(CPU, copy=True) for name, value in model.state_dict().items()}


def save_weights(path: Path, weights: Weights, metadata: dict[str, str] | None = None) -> None:
    write_bytes(path, save({name: value.contiguous() for name, value in weights.items()}, metadata))


def load_weights(model: torch.nn.Module, path: Path) -> None:
    model.load_state_dict(load_file(path))
