"""Any timm model, with its published weights or with weights from a file."""

import copy
import inspect
from functools import lru_cache

import timm
from timm.models import load_checkpoint
from torch import nn

from dgbench.backbones.fold import fold_batch_norms
from dgbench.errors import UserError, describe, require, some


def timm_model(
    model: str, pretrained: bool, weights: str | None, image_size: int, freeze_bn: bool, blank: bool = False
) -> nn.Module:
    """`blank` asks for the architecture alone, when the caller brings weights or needs none."""
    require(timm.is_model(model) and ":" not in model, f"timm has no model named '{model}'; see timm.list_models()")
    if pretrained and not weights and not blank:
        net = copy.deepcopy(_published(model, image_size))
    else:
        net = _create(model, image_size, pretrained=False)
    if weights and not blank:
        _load(net, model, weights)
    if freeze_bn and type(net) is timm.models.ResNet:
        fold_batch_norms(net)
    return net


def _create(model: str, image_size: int, pretrained: bool) -> nn.Module:
    try:
        config = timm.get_pretrained_cfg(model)
    except RuntimeError as error:
        raise UserError(str(error)) from error
    options = {"img_size": image_size} if config and config.fixed_input_size else {}
    return timm.create_model(model, pretrained=pretrained, num_classes=0, **options)  # type: ignore[arg-type]


@lru_cache(maxsize=1)
def _published(model: str, image_size: int) -> nn.Module:
    try:
        return _create(model, image_size, pretrained=True)
    except Exception as error:
        raise UserError(
            f"cannot get the weights of {model} ({describe(error)}); give a local file with backbone.weights=FILE"
        ) from error


def _load(net: nn.Module, model: str, weights: str) -> None:
    adapt = getattr(inspect.getmodule(type(net)), "checkpoint_filter_fn", None)  # resizes a ViT's position embedding
    try:
        result = load_checkpoint(net, weights, strict=False, filter_fn=adapt, weights_only=True)
    except Exception as error:
        raise UserError(f"{weights} does not hold weights of {model} ({describe(error)[:200]})") from error
    missing = [name for name in result.missing_keys if not name.endswith("num_batches_tracked")]
    require(not missing, f"{weights} lacks weights of {model}: {some(missing)}")
    # Only a classifier may be left over, or a deeper network would load as a shallower one.
    heads = net.pretrained_cfg["classifier"]  # type: ignore[index]
    extra = [name for name in result.unexpected_keys if not name.startswith(heads)]
    require(not extra, f"{weights} has weights that {model} has no place for: {some(extra)}")
