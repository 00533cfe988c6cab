"""Fixes that change the results of some runs only. Each adds a setting to those runs, and the others keep their ids.

A fix that changes every run of a component raises that component's `version` instead.
"""

from typing import Any

from dgbench import code, components
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.folds import Cast
from dgbench.run import DATA_VERSION, Run


def of_row(run: Run, dataset: Dataset) -> dict[str, Any]:
    """Settings for all runs of a row, which then stands apart from its earlier results."""
    settings: dict[str, Any] = {}
    if dataset.is_revised(run.training.split == "official"):
        settings[DATA_VERSION] = 2
    settings |= _whole_frames(run, dataset, "ordinary")
    if run.followup and _followup_is_revised(run):
        settings[f"{run.followup.group}._version_"] = 2
    if run.backbone.target == "dgbench.backbones.timm_models.timm_model":
        from dgbench.backbones.timm_models import needs_quick_gelu

        if needs_quick_gelu(run.backbone.options["model"]) and not run.backbone.options.get("activation"):
            settings["backbone.activation"] = "quick_gelu"
    return settings


def of_run(run: Run, dataset: Dataset, cast: Cast) -> dict[str, Any]:
    """Values for single runs, which take the place of their earlier results in the same row."""
    if not dataset.config.own:
        return {}
    values: dict[str, Any] = {DATA_VERSION: 2} if dataset.fold_is_revised(cast) else {}
    if "adapt" in run.components or getattr(components.locate(run.algorithm.target), "strong_view", False):
        values |= _whole_frames(run, dataset, "strong")
    return values


def _whole_frames(run: Run, dataset: Dataset, view: str) -> dict[str, Any]:
    augmentation = run.group(f"augment.{view}")
    if (
        dataset.config.own
        and dataset.has_long_frames
        and run.resize == "squash"
        and augmentation.get("crop")
        and "whole_frame" not in augmentation
    ):
        return {f"augment.{view}.whole_frame": True}
    return {}


def _followup_is_revised(run: Run) -> bool:
    from dgbench.adaptation.joint import Joint
    from dgbench.algorithms.base import Algorithm
    from dgbench.backbones.build import image_backbone, is_small

    assert run.followup is not None
    if code.version(run.followup) != 1:
        return False
    if run.request.dataset.own:  # ties may choose another source model
        return True
    if run.followup.group == "attack":  # it ran in bf16
        precision = run.training.precision
        return precision == "bf16" or (precision == "auto" and not is_small(image_backbone(run, blank=True)))
    method, algorithm = (components.locate(part.target) for part in (run.followup, run.algorithm))
    return issubclass(method, Joint) and algorithm.parameter_groups is not Algorithm.parameter_groups  # lost lr_scale
