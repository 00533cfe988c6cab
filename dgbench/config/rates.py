"""The default learning rate. A protocol's is for all the weights of a ResNet, and other models need others."""

import math
from typing import Any

VIT = 5e-6  # at a ResNet's 5e-5, a ViT forgets its pretraining
AT_LEAST = {"lora": 5e-4, "head": 1e-3}


def suited_rate(values: dict[str, Any], backbones_own: float | None) -> float:
    """For the run with these flat values. The rates here are Adam's, so a protocol with SGD keeps its own."""
    if values["frozen"] or values["optimizer"] == "sgd":
        return values["lr"]
    if values["tune"] in AT_LEAST:
        return max(values["lr"], AT_LEAST[values["tune"]])
    pretrained = values.get("backbone.pretrained") or values.get("backbone.weights")
    is_vit = pretrained and str(values.get("backbone.model")).startswith("vit_")
    return backbones_own or (VIT if is_vit else values["lr"])


def moved(search: dict[str, Any], factor: float) -> dict[str, Any]:
    """With the range of `lr`, and any copy of it, times that factor."""
    spec = search.get("lr")
    if not (isinstance(spec, dict) and "base" in spec and isinstance(spec.get("uniform"), list)):
        return search
    ends = [round(end + math.log(factor, spec["base"]), 2) for end in spec["uniform"]]
    return {key: spec | {"uniform": ends} if other == spec else other for key, other in search.items()}
