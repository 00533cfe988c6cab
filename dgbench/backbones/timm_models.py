"""Any timm model, with its published weights or with weights from a file."""

import copy
import inspect
from functools import lru_cache
from typing import Any

import timm
from timm.models import load_state_dict
from torch import nn

from dgbench.errors import UserError, describe, require, some


def timm_model(
    model: str,
    pretrained: bool,
    weights: str | None,
    image_size: int,
    prefix: str | None = None,
    activation: str | None = None,
    blank: bool = False,
) -> nn.Module:
    """`blank` asks for the architecture alone, when the caller brings weights or needs none."""
    if pretrained and not weights and not blank:
        _config(model)
        return copy.deepcopy(_published(model, image_size, activation))
    net = _create(model, image_size, activation, pretrained=False)
    if weights and not blank:
        _load(net, model, weights, prefix)
    return net


def _config(model: str) -> Any:
    require(timm.is_model(model) and ":" not in model, f"timm has no model named '{model}'; see timm.list_models()")
    try:
        return timm.get_pretrained_cfg(model)
    except RuntimeError as error:
        raise UserError(str(error)) from error


def needs_quick_gelu(model: str) -> bool:
    """Whether timm would build these weights with another activation than they were trained with."""
    return "quickgelu" not in model and "QuickGELU" in str(getattr(_config(model), "notes", ""))


def _create(model: str, image_size: int, activation: str | None, pretrained: bool) -> nn.Module:
    config = _config(model)
    options: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    options |= {"act_layer": activation} if activation else {}
    return timm.create_model(model, pretrained=pretrained, num_classes=0, **options)


@lru_cache(maxsize=1)
def _published(model: str, image_size: int, activation: str | None) -> nn.Module:
    try:
        return _create(model, image_size, activation, pretrained=True)
    except Exception as error:
        raise UserError(
            f"cannot get the weights of {model} ({describe(error)}); give a local file with backbone.weights=FILE"
        ) from error


def _only_prefix(names: list[str], net: nn.Module, file: str) -> str:
    """What stands before the network's own names, where a training wrapper saved it."""
    own = [name for name, _ in net.named_parameters()]
    prefixes = [name.removesuffix(own[0]) for name in names if name == own[0] or name.endswith(f".{own[0]}")]
    whole = [prefix for prefix in prefixes if {prefix + name for name in own} <= set(names)]
    require(
        len(whole) < 2 or "" in whole,
        f"{file} holds several networks; choose with {some(f'backbone.prefix={prefix}' for prefix in whole)}",
    )
    return min(whole, key=len, default="")


def _load(net: nn.Module, model: str, weights: str, prefix: str | None) -> None:
    adapt = getattr(inspect.getmodule(type(net)), "checkpoint_filter_fn", None)  # resizes a ViT's position embedding
    try:
        stored = load_state_dict(weights, weights_only=True)
        prefix = _only_prefix(list(stored), net, weights) if prefix is None else prefix.removeprefix("module.")
        prefix += "." if prefix and not prefix.endswith(".") else ""
        stored = {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}
        result = net.load_state_dict(adapt(stored, net) if adapt else stored, strict=False)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{weights} does not hold weights of {model} ({describe(error)[:200]})") from error
    missing = [name for name in result.missing_keys if not name.endswith("num_batches_tracked")]
    found = (
        f"; it has {some(result.unexpected_keys, 3)}, and backbone.prefix strips a prefix"
        if result.unexpected_keys
        else ""
    )
    require(not missing, f"{weights} lacks weights of {model}: {some(missing)}{found}")
    # Only a classifier may be left over, or a deeper network would load as a shallower one.
    heads = net.pretrained_cfg["classifier"]  # type: ignore[index]
    extra = [name for name in result.unexpected_keys if not name.startswith(heads)]
    require(not extra, f"{weights} has weights that {model} has no place for: {some(extra)}")
