"""Timing a few steps of a run on noise, to estimate what it will cost."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from dgbench.pipeline.cache import ImageArray, canvas_side
from dgbench.pipeline.sampler import Sampler
from dgbench.pipeline.views import PixelViews, Ready, Views
from dgbench.run import Run
from dgbench.study.preflight import build_unfed
from dgbench.training.evaluate import evaluating, outputs
from dgbench.training.hardware import choose_device, keep_freed_memory, seed_generators, threads
from dgbench.training.model import make_backbone
from dgbench.training.setup import augmentations, thread_count, views_of
from dgbench.training.state import live_weights
from dgbench.training.update import train_step


@dataclass
class Pace:
    trained: float  # seconds per image
    scored: float
    extracted: float  # for frozen features
    feature_bytes: int
    views: tuple[str, ...]  # that it trains on
    weights: int  # bytes


class NoiseFeatures(Views):
    def __init__(self, width: int, device: torch.device) -> None:
        self.table = torch.randn(64, width, device=device)

    def plain(self, rows: np.ndarray) -> torch.Tensor:
        return self.table[rows]

    def prepared(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Ready:
        return lambda: self.table[rows]


def seconds_per_call(function: Callable[[], object], device: torch.device) -> float:
    """Per call, after a first call to warm up."""
    times: list[float] = []
    calls = 1 if device.type == "cpu" else 8  # the host prepares a call while the GPU works on the one before
    while len(times) < 2 or sum(times[1:]) * calls < 0.3:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        torch.get_device_module(device).synchronize()
        times.append((time.perf_counter() - start) / calls)
    return float(np.median(times[1:]))


def probe(run: Run) -> Pace:
    keep_freed_memory()
    device, size = choose_device(run.request.device), run.image_size
    if device.type == "cpu" and size > 64 and not run.training.frozen:  # there, time is proportional to the batch
        run = run.changed({"batch_size": min(run.training.batch_size, 8)})
    sides, random = {"plain": size, "canvas": canvas_side(size)}, np.random.default_rng(0)
    noise = [
        {name: random.integers(256, size=(side, side, 3), dtype=np.uint8) for name, side in sides.items()}
        for _ in range(64)
    ]
    views: Views = PixelViews(ImageArray(noise, np.full((64, 2), size)), size, augmentations(run), device)
    model = build_unfed(run, device, blank=True)

    def per_image(network: torch.nn.Module) -> float:
        with evaluating(network):
            rows = np.arange(views.chunk) % 64
            return (
                seconds_per_call(lambda: outputs(network, views.plain_batches, rows, views.chunk), device) / views.chunk
            )

    extracted = 0.0
    if run.training.frozen:
        extracted = per_image(make_backbone(run, device, blank=True))
        views = NoiseFeatures(model.backbone.input_shape[0], device)
    sampler = Sampler(
        views=views,
        labels=np.arange(64) % len(run.model_classes),
        domains=[np.arange(min(64, run.images))] * len(run.sources),
        batch_size=run.training.batch_size,
        domains_per_step=run.training.domains_in_a_step(len(run.sources)),
        seed=0,
        class_balanced=False,
        device=device,
    )
    steps = count()

    def step() -> None:
        number = next(steps) % run.training.steps
        seed_generators(device, number)
        train_step(model, sampler.batch(number, model.strong_view))

    with threads(thread_count(run, model)):
        trained = seconds_per_call(step, device) / run.images_per_step if model.trains else 0
        weights = sum(value.nbytes for value in live_weights(model).values())
        return Pace(
            trained=trained,
            scored=per_image(model),
            extracted=extracted,
            feature_bytes=4 * model.backbone.input_shape[0],
            views=views_of(model),
            weights=weights,
        )
