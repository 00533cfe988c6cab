"""A method's state: its weights, and all else that it needs to go on exactly where it stopped."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from xxhash import xxh3_64, xxh3_64_hexdigest

from dgbench.algorithms.base import Algorithm
from dgbench.algorithms.task import Task
from dgbench.errors import UserError, describe
from dgbench.files import write_bytes

Weights = dict[str, Tensor]
TORCHS_OWN = frozenset(vars(nn.Module()))
MAX_DEPTH = 4  # of containers within an attribute


class DamagedWeights(UserError):
    pass


def live_weights(model: nn.Module) -> Weights:
    return {name: value for name, value in model.state_dict().items() if isinstance(value, Tensor)}


def snapshot(model: nn.Module) -> Weights:
    return {name: value.to("cpu", copy=True) for name, value in live_weights(model).items()}


def restore(model: nn.Module, state: dict[str, Any]) -> None:
    """Like `load_state_dict`, but a buffer may have started empty or as None, and `state` may lack extra state."""
    device, current = next(model.parameters()).device, model.state_dict(keep_vars=True)
    for name, value in state.items():
        now = current.get(name)
        if (
            isinstance(value, Tensor)
            and not isinstance(now, nn.Parameter)
            and (now is None or now.shape != value.shape)
        ):
            owner, _, buffer = name.rpartition(".")
            model.get_submodule(owner).register_buffer(buffer, torch.empty_like(value, device=device))
    model.load_state_dict({name: value for name, value in current.items() if not isinstance(value, Tensor)} | state)


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data


def _checksum(weights: Weights) -> str:
    total = xxh3_64()
    for name in sorted(weights):
        total.update(_bytes(weights[name]))
    return total.hexdigest()


def save_weights(path: Path, weights: Weights, metadata: dict[str, str] | None = None) -> None:
    weights = {name: value.contiguous() for name, value in weights.items()}
    write_bytes(path, save(weights, (metadata or {}) | {"checksum": _checksum(weights)}))


def read_weights(path: str | Path) -> Weights:
    try:
        with safe_open(path, "pt") as file:
            expected = (file.metadata() or {}).get("checksum")  # format 1 has none
        weights = load_file(path)
    except SafetensorError as error:
        raise DamagedWeights(f"{path} is damaged ({describe(error)})") from error
    if expected and expected != _checksum(weights):
        raise DamagedWeights(f"{path} is damaged (its checksum does not match)")
    return weights


def _attributes(model: Algorithm) -> Iterator[tuple[str, Any]]:
    """What the method and its modules hold outside parameters and buffers, with containers opened."""

    def opened(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Optimizer):  # it may wrap another, as SAM does
            yield name, value
            value = {key: part for key, part in vars(value).items() if isinstance(part, Optimizer)}
        elif isinstance(value, list | tuple | deque):
            value = dict(enumerate(value))
        elif (
            hasattr(value, "__dict__")
            and not callable(value)
            and not isinstance(value, LRScheduler | Task | Tensor | dict)
        ):
            value = vars(value)
        if isinstance(value, dict) and depth < MAX_DEPTH:
            for key, item in value.items():
                yield from opened(f"{name}.{key}", item, depth + 1)
        else:
            yield name, value

    network = set(model.backbone.net.modules())  # some keep caches, and none keeps a method's state
    for prefix, module in model.named_modules():
        for name, value in vars(module).items() if module not in network else ():
            if name not in TORCHS_OWN:
                yield from opened(f"{prefix}.{name}".lstrip("."), value, 0)


def held[Kind](model: Algorithm, kind: type[Kind]) -> dict[str, Kind]:
    """The optimizers, or schedulers, that a method holds anywhere, by name."""
    return {name: value for name, value in _attributes(model) if isinstance(value, kind)}


def loose_state(model: Algorithm) -> dict[str, str]:
    """A digest of each number, text and array that it keeps where a checkpoint does not look."""
    found = {}
    for name, value in _attributes(model):
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            found[name] = xxh3_64_hexdigest(_bytes(value))
        elif isinstance(value, np.ndarray):
            found[name] = xxh3_64_hexdigest(value.tobytes())
        elif isinstance(value, int | float | str | set | np.generic):
            found[name] = repr(value)
    return found


def method_state(model: Algorithm) -> dict[str, Any]:
    return {
        "model": model.state_dict(),
        "optimizers": {name: part.state_dict() for name, part in held(model, Optimizer).items()},
        "schedulers": {name: part.state_dict() for name, part in held(model, LRScheduler).items()},
        "trainable": {name: weight.requires_grad for name, weight in model.named_parameters()},
        "training": {name: module.training for name, module in model.named_modules()},
    }


def load_method_state(model: Algorithm, state: dict[str, Any]) -> None:
    """Raises KeyError for a part that the method makes only as it trains."""
    if "optimizer" in state["optimizers"]:
        _ = model.optimizer  # made on first use, and as it was before anything thawed
    restore(model, state["model"])
    optimizers, schedulers = held(model, Optimizer), held(model, LRScheduler)
    own_groups = {name: optimizer.param_groups for name, optimizer in optimizers.items()}
    for name, stored in state["optimizers"].items():
        optimizers[name].load_state_dict(stored)
    for name, groups in own_groups.items():  # loading makes new groups, and two optimizers may share theirs
        for group, loaded in zip(groups, optimizers[name].param_groups, strict=True):
            group.update(loaded)
        optimizers[name].param_groups = groups
    for name, stored in state["schedulers"].items():
        schedulers[name].load_state_dict(stored)
    for name, trainable in state["trainable"].items():
        model.get_parameter(name).requires_grad_(trainable)
    for name, training in state["training"].items():
        model.get_submodule(name).training = training
