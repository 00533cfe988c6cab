"""The run store: a folder per run, named by the run's identity. docs/architecture.md gives the format."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import orjson
from filelock import BaseFileLock, FileLock

from dgbench.errors import describe, require
from dgbench.files import write_json
from dgbench.progress import say
from dgbench.run import Run

FORMAT = 1
RECORD = "run.json"
CONFUSION = "confusion.npz"
CHECKPOINT = "checkpoint.pt"
RESULTS_DIR = "results/runs"
FINISHED = ("done", "diverged")


@dataclass
class Record:
    """A run and what has come of it."""

    run: Run
    folder: Path
    state: str = "pending"  # or running, failed, done, diverged
    cause: str = ""
    progress: float = 0.0
    seconds: float = 0.0
    environment: dict[str, Any] = field(default_factory=dict)
    steps: list[int] = field(default_factory=list)  # one per evaluation
    parts: list[list[str]] = field(default_factory=list)  # [domain, split]
    sizes: list[int] = field(default_factory=list)  # images in each part
    accuracy: list[list[float]] = field(default_factory=list)  # [evaluation][part]
    loss: list[list[float | None]] = field(default_factory=list)
    training: list[dict[str, float | None]] = field(
        default_factory=list
    )  # the method's terms, averaged since the last one

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    def curve(self, domain: str, split: str) -> list[float]:
        column = self.parts.index([domain, split])
        return [row[column] for row in self.accuracy]

    def weights(self, step: int) -> Path:
        return self.folder / f"weights-{step}.safetensors"

    def outcome(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("run", "folder")}

    def save(self) -> None:
        write_json(self.folder / RECORD, {"format": FORMAT, "run": run_to_dict(self.run), **self.outcome()})

    def live_state(self) -> str:
        """The state, with `interrupted` for a run whose process has died."""
        if self.state != "running":
            return self.state
        try:
            with lock(self.folder, timeout=0):
                state = read(self.folder).state
                return "interrupted" if state == "running" else state
        except OSError:  # the lock is held, or the folder is someone else's and the record is all there is to go by
            return "running"


def run_to_dict(run: Run) -> dict[str, Any]:
    return {item.name: getattr(run, item.name) for item in fields(run)}


def lock(folder: Path, timeout: float = -1) -> BaseFileLock:
    """Whoever holds this may write to the run's folder. The operating system frees it when the process dies."""
    return FileLock(folder / ".lock", timeout=timeout)


def read(folder: Path) -> Record:
    stored = orjson.loads((folder / RECORD).read_bytes())
    version = stored.pop("format")
    require(version <= FORMAT, f"{folder} has format {version}, which needs a newer dgbench")
    return Record(Run(**stored.pop("run")), folder, **stored)


def find(run: Run) -> Record:
    """The run's record, or a blank one if it has none that can be read."""
    try:
        return read(run.folder)
    except (FileNotFoundError, orjson.JSONDecodeError):
        return Record(run, run.folder)


def read_all(root: Path, others: dict[str, Callable[[Path], Record]] | None = None) -> Iterator[Record]:
    """Every run under `root`. `others` reads further kinds of folder, each known by a file's name."""
    readers = {RECORD: read, **(others or {})}
    for place, subfolders, files in os.walk(root, followlinks=True):
        subfolders[:] = [] if RECORD in files else sorted(name for name in subfolders if not name.startswith("."))
        for name in (name for name in readers if name in files):
            try:
                yield readers[name](Path(place))
            except (ValueError, LookupError, TypeError) as error:
                say(f"warning: {Path(place, name)} cannot be read and is left out ({describe(error)})")
