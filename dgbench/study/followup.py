"""Running an adaptation or an attack on a trained model, and recording its score on each target."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dgbench import components
from dgbench.adaptation.base import Target
from dgbench.algorithms.base import Algorithm
from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import at_fixed_size, chunks
from dgbench.progress import bar
from dgbench.run import Run
from dgbench.store import Record
from dgbench.training.evaluate import Score, note_scores, save_confusions, score
from dgbench.training.hardware import seed_generators, threads
from dgbench.training.model import load_weights
from dgbench.training.setup import Setup


def with_live_norms(run: Run) -> Run:
    """The run as its stage needs the model built."""
    live = run.followup and getattr(components.locate(run[f"{run.followup}._target_"]), "live_batch_norm", False)
    return run.changed({"freeze_bn": False}) if live else run


def make_method(run: Run, model: Algorithm) -> Any:
    assert run.followup is not None
    return components.build({key: value for key, value in run.group(run.followup).items() if key != "setting"}, model)


def adapted_score(setup: Setup, rows: np.ndarray) -> Score:
    # The catalog is sorted by class, so the images are put in an order that only their content decides.
    rows = rows[np.argsort(setup.dataset.catalog.table.content.to_numpy()[rows], kind="stable")]
    order, ordinary, strong = np.random.default_rng(setup.run.seed).spawn(3)
    target = Target(setup.views, order.permutation(rows), ordinary, strong)
    return score(make_method(setup.run, setup.algorithm).logits(target, setup.sampler), setup.labels[target.rows])


def attacked_score(setup: Setup, rows: np.ndarray) -> Score:
    attack, views = make_method(setup.run, setup.algorithm), setup.views
    logits = []
    for part in bar(list(chunks(rows, views.chunk)), "attacking"):
        x = attack.perturb(views.plain(part), to_device(setup.labels[part], setup.device))
        logits.append(at_fixed_size(setup.algorithm, x, views.chunk))
    return score(torch.cat(logits), setup.labels[rows])


def run_followup(record: Record, weights: Path) -> None:
    run, start = record.run, time.monotonic()
    parts, scores = {}, []
    for name in run.targets:  # each starts from the source weights
        setup = Setup(with_live_norms(run), blank=True)
        load_weights(setup.algorithm, weights)
        parts[name, "in"] = rows = setup.parts[name, "in"]
        seed_generators(setup.device, run.seed, "stage")
        with threads(setup.threads):
            scores.append((adapted_score if run.followup == "adapt" else attacked_score)(setup, rows))
    if all(np.isfinite(result.loss) for result in scores):
        save_confusions(record, [note_scores(record, 0, parts, scores, {})])
        record.state = "done"
    else:
        record.state, record.cause = "diverged", "the predictions were not finite"
    record.environment, record.seconds, record.progress = setup.environment, time.monotonic() - start, 1.0
    record.save()
