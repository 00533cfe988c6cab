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

from dgbench.averaging.base import Weights
from dgbench.errors import describe, require
from dgbench.run import Run
from dgbench.selection import validation
from dgbench.store import Record
from dgbench.study.expand import expand
from dgbench.study.preflight import preflight
from dgbench.training.evaluate import evaluating, outputs
from dgbench.training.model import load_weights, save_weights, snapshot
from dgbench.training.trainer import Trainer

STEPS, SHORT_STEPS = 150, 20
GAIN = 0.3  # of the way from chance to perfect


def same(a: Weights, b: Weights) -> bool:
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def predictions(trainer: Trainer) -> torch.Tensor:
    """On validation images, with the weights that an evaluation would use."""
    rows = next(iter(trainer.setup.parts.values()))
    with trainer.averaged(), evaluating(trainer.algorithm):
        return outputs(trainer.algorithm, trainer.setup.views, rows)


def neighbours(value: Any) -> list[Any]:
    """Other values to try for a hyperparameter."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1, value * 4 + 1, 1]
    return [value / 2, value * 10 or 0.5, 0.0] if isinstance(value, float) else []


class Checks:
    """Each check returns what is wrong, or nothing."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.run, self.folder, self.numbers = run, folder, count()

    def trainer(self, run: Run | None = None, folder: Path | None = None) -> Trainer:
        return Trainer(Record(run or self.run, folder or self.folder / str(next(self.numbers))))

    def trained(self, until: int | None = None) -> Trainer:
        trainer = self.trainer()
        trainer.train(until)
        return trainer

    @cached_property
    def whole(self) -> Trainer:
        return self.trained()

    def finite(self) -> str | None:
        record = self.whole.record
        lost = {name for terms in record.training for name, value in terms.items() if value is None}
        return record.cause or (f"not finite: {', '.join(sorted(lost))}" if lost else None)

    def learns(self) -> str | None:
        chance = 1 / len(self.run.classes)
        best, needed = max(validation(self.whole.record)), chance + GAIN * (1 - chance)
        return (
            None
            if best >= needed
            else f"source validation reached {best:.0%}, and {needed:.0%} is needed; check the loss's sign"
        )

    def repeats(self) -> str | None:
        if same(snapshot(self.trained().algorithm), snapshot(self.whole.algorithm)):
            return None
        return (
            "two runs with one seed differ; draw from the global generators of torch, NumPy or random, which are seeded"
        )

    def resumes(self) -> str | None:
        first = self.trained(until=self.run["steps"] // 2 + 1)
        first.save_checkpoint()
        second = self.trainer(folder=first.record.folder)
        second.resume()
        second.train()
        if (
            same(snapshot(second.algorithm), snapshot(self.whole.algorithm))
            and second.record.loss == self.whole.record.loss
        ):
            return None
        return "a resumed run differs from one left alone; keep all state in parameters and buffers"

    def reloads(self) -> str | None:
        with self.whole.averaged():
            save_weights(self.folder / "weights.safetensors", snapshot(self.whole.algorithm))
        fresh = self.trainer()
        load_weights(fresh.algorithm, self.folder / "weights.safetensors")
        if torch.equal(predictions(fresh), predictions(self.whole)):
            return None
        return "reloaded weights predict differently; keep all state in parameters and buffers"

    def hyperparameters(self) -> str | None:
        idle = [key for key in self.run.method_keys if neighbours(self.run[key]) and not self._matters(key)]
        return f"changing {', '.join(idle)} changes nothing; is a term detached or unused?" if idle else None

    def _matters(self, key: str) -> bool:
        # Most show at once. Some act only late, or only when training is unsteady and overfits a few images.
        run, unsteady = self.run, self.run.changed({"lr": 10 * self.run["lr"]})
        short = min(SHORT_STEPS, run["steps"])
        for base, until, images in ((run, short, None), (unsteady, None, 10), (unsteady, None, 3), (run, None, None)):
            before = self._outcome(base, until, images)
            for value in neighbours(run[key]):
                with suppress(Exception):  # the method may refuse this value
                    if not torch.equal(self._outcome(base.changed({key: value}), until, images), before):
                        return True
        return False

    def _outcome(self, run: Run, until: int | None, images: int | None) -> torch.Tensor:
        trainer = self.trainer(run)
        trainer.setup.sampler.domains = [rows[:images] for rows in trainer.setup.sampler.domains]
        trainer.train(until)
        return predictions(trainer).nan_to_num()


NAMES: dict[str, Callable[[Checks], str | None]] = {
    "losses are finite": Checks.finite,
    "learns": Checks.learns,
    "repeats under one seed": Checks.repeats,
    "resumes exactly": Checks.resumes,
    "reloads to the same predictions": Checks.reloads,
    "each hyperparameter changes something": Checks.hyperparameters,
}


def check(overrides: list[str], study: str | None = None) -> None:
    """Print each check's outcome. Raises UserError if one failed."""
    defaults = [f"steps={STEPS}", "device=cpu"]
    runs = expand([*defaults, *overrides], study).runs
    failed = []
    for run in {str(run.settings): run for run in runs}.values():
        preflight([run])
        with tempfile.TemporaryDirectory() as folder:
            checks = Checks(replace(run, request=run.request | {"checkpoint_seconds": math.inf}), Path(folder))
            for name, function in NAMES.items():
                try:
                    fault = function(checks)
                except Exception as error:
                    fault = describe(error)
                print(
                    f"FAILED  {run.method}: {name}: {fault}" if fault else f"ok      {run.method}: {name}", flush=True
                )
                failed += [f"{run.method}: {name}"] * bool(fault)
                if fault and function in (Checks.finite, Checks.repeats):
                    break  # the checks that follow compare runs, and could not tell anything
    require(not failed, f"failed: {'; '.join(failed)}")
