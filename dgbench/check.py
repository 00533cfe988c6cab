"""`dgbench check`: does a method do what every method must?"""

import math
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import torch

from dgbench.errors import require, some
from dgbench.failures import describe_with_line
from dgbench.run import Run
from dgbench.selection import validation
from dgbench.store import Record
from dgbench.study.expand import expand
from dgbench.study.preflight import preflight
from dgbench.study.session import Session
from dgbench.training.evaluate import predict
from dgbench.training.hardware import seed_generators
from dgbench.training.setup import Setup
from dgbench.training.state import Weights, read_weights, restore, save_weights, snapshot
from dgbench.training.trainer import Trainer

STEPS, SHORT_STEPS = 150, 20
GAIN = 0.3  # of the way from chance to perfect
KEEP_STATE = "keep all state in parameters, buffers and optimizers that __init__ makes"


def same(a: Weights, b: Weights) -> bool:
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def predictions(trainer: Trainer) -> torch.Tensor:
    """On validation images, with the weights that an evaluation would use."""
    setup = trainer.setup
    seed_generators(setup.device, 0)
    with trainer.averaged():
        return predict(
            trainer.algorithm, setup.views.plain_batches, [next(iter(setup.fold.scored.values()))], setup.views.chunk
        )[0]


def neighbours(value: Any) -> list[Any]:
    """Other values to try for a hyperparameter."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1, value * 4 + 1, 1]
    return [value / 2, value * 10 or 0.5, 0.0, value / 1e6] if isinstance(value, float) else []


class Checks:
    """Each check returns what is wrong, or nothing."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.run, self.folder, self.numbers = run, folder, count()
        self.outcomes: dict[tuple, torch.Tensor] = {}

    def session(self, folder: Path | None = None) -> Session:
        return Session(Record(self.run, folder or self.folder / str(next(self.numbers))))

    @cached_property
    def whole(self) -> Session:
        session = self.session()
        session.train()
        return session

    @cached_property
    def halfway(self) -> Session:
        session = self.session()
        session.train(until=self.run.training.steps // 2 + 1)
        session.checkpoints.save()
        return session

    def _ends_alike(self, session: Session) -> bool:
        session.train()
        weights, expected = (snapshot(each.trainer.algorithm) for each in (session, self.whole))
        return same(weights, expected) and session.record.loss == self.whole.record.loss

    def finite(self) -> str | None:
        record = self.whole.record
        lost = {name for terms in record.training for name, value in terms.items() if value is None}
        return record.cause or (f"not finite: {', '.join(sorted(lost))}" if lost else None)

    def learns(self) -> str | None:
        chance = 1 / len(self.run.classes)
        best, needed = max(validation(self.whole.record)), chance + GAIN * (1 - chance)
        if best >= needed:
            return None
        return f"source validation reached {best:.0%}, and {needed:.0%} is needed; check the loss's sign"

    def moves(self) -> str | None:
        before = dict(Setup(self.run).algorithm.named_parameters())
        still = [
            name
            for name, weight in self.whole.trainer.algorithm.named_parameters()
            if weight.requires_grad and name in before and torch.equal(weight, before[name])
        ]
        if not still:
            return None
        return f"{some(still)} never moved; put each in an optimizer and the loss, or give it requires_grad_(False)"

    def repeats(self) -> str | None:
        if self._ends_alike(self.halfway):
            return None
        return (
            "two runs with one seed differ; draw from the global generators of torch, NumPy or random, which are seeded"
        )

    def resumes(self) -> str | None:
        session = self.session(self.halfway.record.folder)
        session.checkpoints.resume()
        return None if self._ends_alike(session) else f"a resumed run differs from one left alone; {KEEP_STATE}"

    def reloads(self) -> str | None:
        trainer, fresh = self.whole.trainer, Trainer(Setup(self.run))
        with trainer.averaged():
            save_weights(self.folder / "weights.safetensors", snapshot(trainer.algorithm))
        restore(fresh.algorithm, read_weights(self.folder / "weights.safetensors"))
        if torch.equal(predictions(fresh), predictions(trainer)):
            return None
        return f"reloaded weights predict differently; {KEEP_STATE}"

    def hyperparameters(self) -> str | None:
        idle = [key for key in self.run.method_keys if neighbours(self.run.values[key]) and not self._matters(key)]
        return f"changing {', '.join(idle)} changes nothing; is a term detached or unused?" if idle else None

    def _matters(self, key: str) -> bool:
        # Most show at once. Some act only late, or only when training is unsteady and overfits a few images.
        run, unsteady = self.run, self.run.changed({"lr": 10 * self.run.training.lr})
        short = min(SHORT_STEPS, run.training.steps)
        for base, until, images in ((run, short, None), (unsteady, None, 10), (unsteady, None, 3), (run, None, None)):
            before = self._outcome(base, until, images)
            for value in neighbours(run.values[key]):
                with suppress(Exception):  # the method may refuse this value
                    if not torch.equal(self._outcome(base.changed({key: value}), until, images), before):
                        return True
        return False

    def _outcome(self, run: Run, until: int | None, images: int | None) -> torch.Tensor:
        if (key := (run.id, until, images)) not in self.outcomes:
            trainer = Trainer(Setup(run.changed({"eval_every": run.training.steps})))
            trainer.setup.sampler.domains = [rows[:images] for rows in trainer.setup.sampler.domains]
            trainer.train(until=until)
            self.outcomes[key] = predictions(trainer).nan_to_num()
        return self.outcomes[key]


NAMES: dict[str, Callable[[Checks], str | None]] = {
    "losses are finite": Checks.finite,
    "learns": Checks.learns,
    "each parameter moves": Checks.moves,
    "repeats under one seed": Checks.repeats,
    "resumes exactly": Checks.resumes,
    "reloads to the same predictions": Checks.reloads,
    "each hyperparameter changes something": Checks.hyperparameters,
}


def check(overrides: list[str], study: str | None = None, config_dir: Path | None = None) -> None:
    """Print each check's outcome. Raises UserError if one failed."""
    runs = expand([f"steps={STEPS}", "device=cpu", *overrides], study, config_dir=config_dir).runs
    failed = []
    for run in {str(run.settings): run for run in runs}.values():
        preflight([run])
        with tempfile.TemporaryDirectory() as folder:
            checks = Checks(run.requested(replace(run.request, checkpoint_seconds=math.inf)), Path(folder))
            for name, function in NAMES.items():
                try:
                    fault = function(checks)
                except Exception as error:
                    fault = describe_with_line(error)
                print(
                    f"FAILED  {run.method}: {name}: {fault}" if fault else f"ok      {run.method}: {name}", flush=True
                )
                if fault:
                    failed.append(f"{run.method}: {name}")
                if fault and function in (Checks.finite, Checks.repeats):
                    break  # the checks that follow compare runs, and could not tell anything
    require(not failed, f"failed: {'; '.join(failed)}")
