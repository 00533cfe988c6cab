"""A run's data and model, ready on its device."""

from typing import Any

import torch

from dgbench import components
from dgbench.algorithms.base import Algorithm
from dgbench.backbones.build import is_small
from dgbench.backbones.wrapper import Backbone
from dgbench.datasets.dataset import Dataset, dataset_of
from dgbench.pipeline.features import FeatureViews
from dgbench.pipeline.parameters import Augmentation
from dgbench.pipeline.sampler import VIEWS, Sampler
from dgbench.pipeline.views import PixelViews, Views
from dgbench.run import Run
from dgbench.training.hardware import choose_device, describe_machine, has_bf16, keep_freed_memory
from dgbench.training.model import make_algorithm, make_backbone


def recipes(run: Run) -> dict[str, Augmentation]:
    recipe = {"_target_": "dgbench.pipeline.parameters.Augmentation"}
    return {view: components.build(recipe | run.group(f"augment.{view}")) for view in VIEWS}


def thread_count(run: Run, model: Algorithm) -> int:
    # Sums are split by thread, so only a fixed count gives the same bits under every launcher.
    return run.request["threads"] or (1 if is_small(model.backbone) else torch.get_num_threads())


def feature_views(run: Run, dataset: Dataset, device: torch.device) -> FeatureViews:
    def source() -> tuple[PixelViews, Backbone]:
        return PixelViews(dataset.images, run["dataset.image_size"], recipes(run), device), make_backbone(run, device)

    shared = [run.group("backbone"), run["dataset.image_size"], run["precision"], has_bf16(device)]
    identity = {view: [*shared, run.group(f"augment.{view}")] for view in ("plain", *VIEWS)}
    return FeatureViews(dataset, source, identity, device)


class Setup:
    views: Views

    def __init__(self, run: Run, blank: bool = False) -> None:
        """`blank` skips the pretrained weights, for a caller that loads others."""
        keep_freed_memory()
        self.run, self.dataset = run, dataset_of(run)
        self.device = device = choose_device(run.request["device"])
        self.labels = self.dataset.catalog.labels
        self.parts = self.dataset.scored_parts(run)
        training = self.dataset.training_parts(run)
        if run["frozen"]:
            self.views = features = feature_views(run, self.dataset, device)
            self.algorithm = make_algorithm(run, device, torch.cat([features.plain(rows) for rows in training]))
            features.prepare(VIEWS[: 1 + self.algorithm.strong_view])
            bf16 = features.bf16
        else:
            self.algorithm = make_algorithm(run, device, make_backbone(run, device, blank))
            self.views = pixels = PixelViews(self.dataset.images, run["dataset.image_size"], recipes(run), device)
            if run.request.get("data_on_device"):
                pixels.keep_on_device(len(self.labels))
            bf16 = self.algorithm.backbone.bf16
        self.sampler = Sampler(
            self.views, self.labels, training, run["batch_size"], run.seed, run["class_balanced"], device
        )
        self.threads = thread_count(run, self.algorithm)
        self.environment: dict[str, Any] = describe_machine(device) | {
            "precision": "bf16" if bf16 else "fp32",
            "threads": self.threads,
        }
