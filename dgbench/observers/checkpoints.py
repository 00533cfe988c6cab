"""Saving a run as it trains, and going on from there."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from zipfile import ZipFile

import torch

from dgbench.errors import UserError, require, some
from dgbench.files import atomic
from dgbench.observers.recorder import Recorder
from dgbench.progress import say
from dgbench.store import CHECKPOINT, FORMAT
from dgbench.training.state import loose_state
from dgbench.training.trainer import Observer, Trainer


def _unsaved(names: list[str]) -> str:
    return f"the method keeps changing state in {some(f'self.{name}' for name in names)}; keep such state in buffers"


class Checkpoints(Observer):
    def __init__(self, trainer: Trainer, recorder: Recorder) -> None:
        self.trainer, self.recorder, self.path = trainer, recorder, recorder.record.folder / CHECKPOINT
        self.loose_at_start = loose_state(trainer.algorithm)

    @contextmanager
    def watching(self, trainer: Trainer, until: int) -> Iterator[None]:
        self.until, self.saved = until, time.monotonic()
        self.writing: Future[None] | None = None
        with ThreadPoolExecutor(1) as self.writer:
            yield
        self._wait()

    def _wait(self) -> None:
        """Raises what the last write did."""
        if self.writing:
            self.writing.result()

    def on_step(self, trainer: Trainer) -> None:
        due = time.monotonic() - self.saved >= trainer.run.request.checkpoint_seconds
        if due and trainer.step < self.until and not trainer.diverged:
            self._wait()
            # The copy stays on its device, so the step waits neither for that nor for the disk.
            self.writing, self.saved = self.writer.submit(self._write, copy.deepcopy(self._state())), time.monotonic()

    def unsaved(self) -> list[str]:
        """The method's attributes that training has changed, and that a checkpoint does not hold."""
        changed = loose_state(self.trainer.algorithm).items() ^ self.loose_at_start.items()
        return sorted({name for name, _ in changed})

    def save(self) -> None:
        self._write(self._state())

    def _state(self) -> dict[str, Any]:
        if (unsaved := self.unsaved()) and not self.path.exists():
            say(f"warning: if it is interrupted, {self.trainer.run} must start again: {_unsaved(unsaved)}")
        parts = {"trainer": self.trainer.state_dict(), "recorder": self.recorder.state_dict()}
        return {"format": FORMAT, "unsaved": unsaved, **parts}

    def _write(self, state: dict[str, Any]) -> None:
        with atomic(self.path) as file:
            torch.save(state, file)

    def resume(self) -> None:
        """Raises if the checkpoint cannot give the run back exactly. The trainer is then of no further use."""
        if not self.path.exists():
            return
        with ZipFile(self.path) as archive:  # torch writes checksums, but does not read them
            require(archive.testzip() is None, "it is damaged")
        state = torch.load(self.path, map_location=self.trainer.setup.device, weights_only=True)
        require(2 <= state.get("format", 1) <= FORMAT, "another release wrote it")
        require(not state["unsaved"], _unsaved(state["unsaved"]))
        try:
            self.trainer.load_state_dict(state["trainer"])
        except KeyError as error:
            raise UserError(f"the method makes self.{error.args[0]} as it trains; make it in __init__") from error
        self.recorder.load_state_dict(state["recorder"])

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
