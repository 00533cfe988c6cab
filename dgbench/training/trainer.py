"""The one training loop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from dgbench.averaging.base import Weights
from dgbench.files import atomic
from dgbench.progress import bar
from dgbench.selection import kept, validation
from dgbench.store import CHECKPOINT, Record
from dgbench.training.evaluate import evaluate, note_scores, save_confusions
from dgbench.training.hardware import seed_generators, threads
from dgbench.training.model import make_averaging, save_weights, snapshot
from dgbench.training.setup import Setup

PROGRESS_SECONDS = 10


class Trainer:
    def __init__(self, record: Record, keep_step: int | None = None) -> None:
        """It keeps the weights of `keep_step` if given, or else those that the protocol selects, if asked to."""
        self.record, self.run, self.keep_step = record, record.run, keep_step
        self.setup = Setup(self.run)
        self.algorithm, self.averaging = self.setup.algorithm, make_averaging(self.run)
        record.environment = self.setup.environment
        self.step = 0
        self.totals: dict[str, Tensor] = {}  # of the method's terms since the last evaluation
        self.confusions: list[np.ndarray] = []
        self.best: tuple[int, Weights] | None = None
        self.diverged = False

    def train(self, until: int | None = None) -> None:
        """Run up to, but not including, step `until`; by default to the end."""
        record, steps = self.record, self.run["steps"]
        until = steps if until is None else until
        clock = reported = saved = time.monotonic()
        with (
            threads(self.setup.threads),
            bar(None, str(self.run), total=until, initial=self.step, unit="step") as progress,
        ):
            while self.step < until and not self.diverged:
                evaluations = len(record.steps)
                self._advance()
                if len(record.steps) > evaluations:
                    progress.set_postfix_str(f"source validation {validation(record)[-1]:.1%}", refresh=False)
                progress.update()
                now = time.monotonic()
                record.seconds, record.progress, clock = record.seconds + now - clock, self.step / steps, now
                if now - saved >= self.run.request["checkpoint_seconds"] and self.step < until and not self.diverged:
                    self.save_checkpoint()
                    saved = time.monotonic()
                if now - reported >= PROGRESS_SECONDS:
                    record.save()
                    reported = now

    def _advance(self) -> None:
        step, setup = self.step, self.setup
        batch = setup.sampler.batch(step, self.algorithm.strong_view)
        seed_generators(setup.device, self.run.seed, step)
        for name, value in self.algorithm.update(batch).items():
            self.totals[name] = self.totals.get(name, 0) + torch.as_tensor(value).detach().mean(dtype=torch.float64)
        self.averaging.after_step(step, self.algorithm.state_dict, self._validation_loss)
        if step % self.run["eval_every"] == 0 or step == self.run["steps"] - 1:
            with self.averaged():
                self._evaluate()
        self.step += 1

    def _validation_loss(self) -> float:
        setup = self.setup
        parts = {(name, "out"): setup.parts[name, "out"] for name in self.run.sources}
        return fmean(result.loss for result in evaluate(self.algorithm, setup.views, setup.labels, parts))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        average = self.averaging.weights()
        if average:
            current = snapshot(self.algorithm)
            self.algorithm.load_state_dict(current | average)
        yield
        if average:
            self.algorithm.load_state_dict(current)

    def _evaluate(self) -> None:
        record, setup = self.record, self.setup
        since = self.step - (record.steps[-1] if record.steps else -1)
        terms = {name: total.item() / since for name, total in self.totals.items()}
        self.totals = {}
        scores = evaluate(self.algorithm, setup.views, setup.labels, setup.parts)
        # The sources' parts come first. What the target's loss does must not end a run.
        losses = [terms["loss"], *(result.loss for result in scores[: len(self.run.sources)])]
        if not all(map(math.isfinite, losses)):
            self.diverged, record.cause = True, f"the loss was not finite by step {self.step}"
            return
        self.confusions.append(note_scores(record, self.step, setup.parts, scores, terms))
        choice = kept(record) if self.keep_step is None and self.run.request["keep_weights"] else None
        if self.step == (choice.step if choice else self.keep_step):
            self.best = self.step, snapshot(self.algorithm)

    def save_checkpoint(self) -> None:
        state = {
            "step": self.step,
            "algorithm": self.algorithm.state_dict(),
            "optimizer": self.algorithm.optimizer.state_dict(),
            "averaging": self.averaging.state,
            "totals": self.totals,
            "confusions": [torch.from_numpy(counts) for counts in self.confusions],
            "best": self.best,
            "record": self.record.outcome(),
        }
        with atomic(self.record.folder / CHECKPOINT) as file:
            torch.save(state, file)

    def resume(self) -> None:
        path = self.record.folder / CHECKPOINT
        if not path.exists():
            return
        state = torch.load(path, map_location=self.setup.device, weights_only=True)
        self.algorithm.load_state_dict(state["algorithm"])
        self.algorithm.optimizer.load_state_dict(state["optimizer"])
        self.step, self.totals, self.best = state["step"], state["totals"], state["best"]
        self.averaging.state = state["averaging"]
        self.confusions = [counts.cpu().numpy() for counts in state["confusions"]]
        vars(self.record).update(state["record"])
        precisions = {*self.record.environment["precision"].split("+"), self.setup.environment["precision"]}
        self.record.environment = self.setup.environment | {"precision": "+".join(sorted(precisions))}

    def finish(self) -> None:
        """The record goes last: once it says finished, all else is there."""
        record = self.record
        save_confusions(record, self.confusions)
        choice = kept(record)
        if self.best and choice and choice.step == self.best[0]:
            save_weights(record.weights(self.best[0]), self.best[1])
        record.state = "diverged" if self.diverged else "done"
        record.save()
        (record.folder / CHECKPOINT).unlink(missing_ok=True)
