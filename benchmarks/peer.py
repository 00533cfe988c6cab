"""Runs the DomainBed script named first, from the current folder, with stand-ins for two things that it would fetch."""

import multiprocessing
import runpy
import sys
from argparse import ArgumentParser
from typing import Any
from unittest.mock import Mock

import torch


class TimmDino(torch.nn.Module):
    """DINOv2 ViT-B as timm builds it, with random weights."""

    def __init__(self, *source: str) -> None:
        import timm

        super().__init__()
        self.net: Any = timm.create_model("vit_base_patch14_dinov2", img_size=224, num_classes=0)

    def get_intermediate_layers(self, x: torch.Tensor, n: int, return_class_token: bool) -> list:
        layers = self.net.get_intermediate_layers(x, n, return_prefix_tokens=True, norm=True)
        return [(patches, prefix[:, 0]) for patches, prefix in layers]


def without_help(*arguments: Any, add: Any = ArgumentParser.add_argument, help: str = "", **options: Any) -> Any:
    """Python 3.14 refuses one of DomainBed's help texts."""
    return add(*arguments, **options)


if __name__ == "__main__":
    ArgumentParser.add_argument = without_help  # type: ignore[method-assign,assignment]
    multiprocessing.set_start_method("fork")  # as before Python 3.14; otherwise each worker would import torch anew
    for name in ("wilds", "wilds.datasets", "wilds.datasets.camelyon17_dataset", "wilds.datasets.fmow_dataset"):
        sys.modules[name] = Mock()
    vars(torch.hub)["load"] = TimmDino
    sys.path.insert(0, "")
    runpy.run_module(f"domainbed.scripts.{sys.argv.pop(1)}", run_name="__main__")
