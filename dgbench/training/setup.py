"""A run's data and model, ready on its device."""

from typing import Any

import numpy as np
import torch

from dgbench import code, components
from dgbench.algorithms.base import Algorithm
from dgbench.backbones.build import is_small
from dgbench.datasets.dataset import Dataset, cast_of, dataset_of
from dgbench.machine import cores
from dgbench.pipeline.cache import images_of
from dgbench.pipeline.features import Extractor, FeatureViews
from dgbench.pipeline.parameters import Augmentation
from dgbench.pipeline.sampler import Sampler
from dgbench.pipeline.views import PixelViews, Views
from dgbench.run import BY_IMAGE, VIEWS, Component, Run
from dgbench.training.hardware import choose_device, describe_machine, has_bf16, keep_freed_memory
from dgbench.training.model import make_algorithm, make_backbone, uses_bf16


def augmentations(run: Run) -> dict[str, Augmentation]:
    target = f"{Augmentation.__module__}.Augmentation"
    return {view: components.build(Component(target, run.group(f"augment.{view}"))) for view in VIEWS}


def thread_count(run: Run, model: Algorithm) -> int:
    # Sums are split by thread, so only a fixed count gives the same bits under every launcher.
    return run.request.threads or (1 if is_small(model.backbone) else min(torch.get_num_threads(), cores()))


def views_of(model: Algorithm) -> tuple[str, ...]:
    """Those that it trains on."""
    return VIEWS[: 1 + model.strong_view] if model.trains else ()


def pixel_views(run: Run, dataset: Dataset, device: torch.device) -> PixelViews:
    return PixelViews(images_of(dataset, run.resize), run.image_size, augmentations(run), device)


def feature_views(run: Run, dataset: Dataset, device: torch.device) -> FeatureViews:
    def extractor() -> Extractor:
        backbone = make_backbone(run, device)
        return Extractor(pixel_views(run, dataset, device), backbone, uses_bf16(run, backbone, device))

    shared = [run.group("backbone"), run.image_size, run.training.precision, has_bf16(device)]
    identity = {view: [*shared, run.group(f"augment.{view}")] for view in ("plain", *VIEWS)}
    return FeatureViews(dataset, extractor, identity, device, by_image=BY_IMAGE in run.settings)


class Setup:
    views: Views

    def __init__(self, run: Run, blank: bool = False) -> None:
        """`blank` skips the pretrained weights, for a caller that loads others."""
        keep_freed_memory()
        self.run, self.dataset = run, dataset_of(run)
        self.device = device = choose_device(run.request.device)
        catalog, self.fold = self.dataset.catalog, self.dataset.fold(cast_of(run))
        self.labels = np.array([run.classes.index(name) for name in catalog.classes])[catalog.labels]
        training = list(self.fold.training.values())
        if run.training.frozen:
            self.views = features = feature_views(run, self.dataset, device)
            plain = torch.cat([features.plain(rows) for rows in training])
            self.algorithm = make_algorithm(run, device, plain, blank)
            features.prepare(views_of(self.algorithm))
            bf16 = features.bf16
        else:
            backbone = make_backbone(run, device, blank)
            bf16 = uses_bf16(run, backbone, device)
            self.algorithm = make_algorithm(run, device, backbone, blank)
            self.views = pixel_views(run, self.dataset, device)
        self.sampler = Sampler(
            views=self.views,
            labels=self.labels,
            domains=training,
            batch_size=run.training.batch_size,
            full_batch=run.training.full_batch,
            domains_per_step=run.training.domains_in_a_step(len(training)),
            seed=run.seed,
            class_balanced=run.training.class_balanced,
            device=device,
        )
        self.threads = thread_count(run, self.algorithm)
        packages = code.installed_packages([part.target for part in run.components.values()])
        self.environment: dict[str, Any] = (
            packages | describe_machine(device) | {"precision": "bf16" if bf16 else "fp32", "threads": self.threads}
        )
