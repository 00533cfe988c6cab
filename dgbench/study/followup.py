"""Running an adaptation or an attack on a trained model, and recording its score on each target."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dgbench import components
from dgbench.adaptation.base import Target
from dgbench.algorithms.base import Algorithm
from dgbench.observers.recorder import Recorder
from dgbench.pipeline.transfer import to_device
from dgbench.run import Run
from dgbench.store import Record
from dgbench.training.evaluate import Score, predict, score
from dgbench.training.hardware import seed_generators, threads
from dgbench.training.setup import Setup
from dgbench.training.state import Weights, restore


def make_method(run: Run, model: Algorithm) -> Any:
    assert run.followup is not None
    options = {key: value for key, value in run.followup.options.items() if key != "setting"}
    return components.build(replace(run.followup, options=options), model)


def adapted_score(setup: Setup, rows: np.ndarray) -> tuple[Score, list[str]]:
    """With what a table should say of it."""
    # The catalog is sorted by class, so the images are put in an order that only their content decides.
    order, ordinary, strong = np.random.default_rng(setup.run.seed).spawn(3)
    shown = order.permutation(np.argsort(setup.dataset.catalog.table.content.to_numpy()[rows], kind="stable"))
    target, method = Target(setup.views, rows[shown], ordinary, strong), make_method(setup.run, setup.algorithm)
    return score(
        method.logits(target, setup.sampler)[shown.argsort()], setup.labels[rows], setup.run.unseen
    ), method.notes(target)


def attacked_score(setup: Setup, rows: np.ndarray) -> tuple[Score, list[str]]:
    attack = make_method(setup.run, setup.algorithm)

    @torch.enable_grad()
    def attacked(part: np.ndarray) -> torch.Tensor:
        return attack.perturb(setup.views.plain(part), to_device(setup.labels[part], setup.device))

    (logits,) = predict(setup.algorithm, partial(map, attacked), [rows], setup.views.chunk, setup.views.plain_batches)
    return score(logits, setup.labels[rows], setup.run.unseen), []


def run_followup(record: Record, weights: Weights) -> None:
    run, start = record.run, time.monotonic()
    assert run.followup is not None
    is_attack = run.followup.group == "attack"
    parts, scores = {}, []
    for name in run.targets:  # each starts from the source weights
        # bf16 would round a small perturbation away.
        setup = Setup(run.changed({"precision": "fp32"}) if is_attack else run, blank=True)
        restore(setup.algorithm, weights)
        parts[name, "in"] = rows = setup.fold.scored[name, "in"]
        seed_generators(setup.device, run.seed, "stage")
        with threads(setup.threads):
            result, notes = (attacked_score if is_attack else adapted_score)(setup, rows)
        scores.append(result)
        record.notes += notes
    recorder = Recorder(record, setup, parts)
    if all(np.isfinite(result.loss) for result in scores):
        recorder.add(0, scores, {})
    else:
        record.cause = "the predictions were not finite"
    record.seconds, record.progress = time.monotonic() - start, 1.0
    recorder.finish()
