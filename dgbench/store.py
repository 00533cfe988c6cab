"""The run store: a folder per run, named by the run's id, or many such folders in one zip archive.

docs/architecture.md gives the format.
"""

import gc
import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import orjson

from dgbench.errors import describe, require
from dgbench.files import DAMAGED, locked, write_json
from dgbench.keys import Request
from dgbench.progress import say
from dgbench.run import Run

FORMAT = 3
RECORD = "run.json"
PREDICTIONS = "predictions.npz"
CONFUSION = "confusion.npz"  # format 1 has this instead
CHECKPOINT = "checkpoint.pt"
ARCHIVE = "runs.zip"
RESULTS_DIR = Request().results_dir
FINISHED = ("done", "diverged")


@dataclass(eq=False)
class Record:
    """A run and what has come of it."""

    run: Run
    folder: Path
    state: str = "pending"  # or running, failed, done, diverged
    cause: str = ""
    progress: float = 0.0
    seconds: float = 0.0
    environment: dict[str, Any] = field(default_factory=dict)
    parts: list[list[str]] = field(default_factory=list)  # [domain, split]
    sizes: list[int] = field(default_factory=list)  # images in each part
    class_counts: list[list[int]] = field(default_factory=list)  # [part][class]
    untrained: list[str] = field(default_factory=list)  # classes with no training image
    set_aside: int = 0  # images that would have leaked, and are in no part
    leaked: int = 0  # images that leak, and that a published split keeps
    first_choice: int = 0  # no rule chooses an earlier step
    full_objective: int = 0  # the step from which the method has its whole penalty
    notes: list[str] = field(default_factory=list)  # for the table
    steps: list[int] = field(default_factory=list)  # one per evaluation
    accuracy: list[list[float]] = field(default_factory=list)  # [evaluation][part]
    scores: list[list[float | None]] = field(default_factory=list)  # by the run's metric, if that is another
    loss: list[list[float | None]] = field(default_factory=list)
    training: list[dict[str, float | None]] = field(default_factory=list)  # mean terms since the last evaluation
    archive: Path | None = None  # that holds its files, in place of `folder`

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    def column(self, domain: str, split: str) -> int:
        return self.parts.index([domain, split])

    @property
    def validating(self) -> list[int]:
        """The columns that a step is chosen on: the validation sites', or else those of the sources that have one."""
        names = set(self.run.validation_sites or self.run.sources)
        return [column for column, (domain, split) in enumerate(self.parts) if split == "out" and domain in names]

    def score(self, evaluation: int, column: int) -> float:
        """By the run's metric."""
        value = (self.scores or self.accuracy)[evaluation][column]
        return math.nan if value is None else value

    def curve(self, domain: str, split: str) -> list[float]:
        column = self.column(domain, split)
        return [math.nan if row[column] is None else row[column] for row in self.scores or self.accuracy]  # type: ignore[misc]

    def weights(self, step: int) -> Path:
        return self.folder / f"weights-{step}.safetensors"

    def arrays(self, name: str) -> dict[str, Any]:
        """One of its .npz files. Empty if it has none, or a damaged one, which is named."""
        import numpy as np  # `dgbench status` does without

        try:
            with np.load(io.BytesIO(_read_file(self.folder, name, self.archive))) as stored:
                return dict(stored)
        except FileNotFoundError:
            return {}
        except DAMAGED as error:
            _warn_once(f"warning: {self.folder / name} ({self.run}) is damaged and is left out ({describe(error)})")
            return {}

    def outcome(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("run", "folder", "archive")}

    def save(self) -> None:
        """An unfinished record need not outlast a power cut: without one, the run goes on from its checkpoint."""
        stored = {"format": FORMAT, "run": self.run.to_dict(), **self.outcome()}
        write_json(self.folder / RECORD, stored, durable=self.finished)

    def live_state(self) -> str:
        """The state, with `interrupted` for a run whose process has died."""
        if self.state != "running":
            return self.state
        if self.archive:
            return "interrupted"
        try:
            with lock(self.folder, timeout=0):
                state = read(self.folder).state
                return "interrupted" if state == "running" else state
        except OSError:  # the lock is held, or the folder is someone else's and the record is all there is to go by
            return "running"


_warn_once = lru_cache(say)


def lock(folder: Path, timeout: float = -1) -> AbstractContextManager[None]:
    """Whoever holds this may write to the run's folder."""
    return locked(folder / ".lock", timeout)


@lru_cache(maxsize=2)
def _opened(archive: Path, changed: int, process: int) -> ZipFile:
    return ZipFile(archive)


def _open(archive: Path) -> ZipFile:
    return _opened(archive.absolute(), archive.stat().st_mtime_ns, os.getpid())


def _read_file(folder: Path, name: str, archive: Path | None) -> bytes:
    if archive is None:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:  # pathlib would double the time
            return file.read()
    try:
        return _open(archive).read((folder / name).relative_to(archive.parent).as_posix())
    except KeyError as error:
        raise FileNotFoundError(folder / name) from error


def read(folder: Path, archive: Path | None = None) -> Record:
    stored = orjson.loads(_read_file(folder, RECORD, archive))
    version = stored.pop("format")
    require(version <= FORMAT, f"{folder} has format {version}, which needs a newer dgbench")
    record = Record(Run.from_dict(stored.pop("run")), folder, archive=archive, **stored)
    return record if version > 1 else _from_format_1(record)


def _from_format_1(record: Record) -> Record:
    record.full_objective = penalty_start(record.run)
    if record.run.request.dataset.own and record.steps and (stored := record.arrays(CONFUSION)):
        record.class_counts = stored["counts"][0].sum(2).tolist()
    return record


def penalty_start(run: Run) -> int:
    """`full_objective` for records that do not state it, from IRM's and VREx's keys. The weight starts at 1."""
    return 0 if run.values.get("algorithm.penalty_weight") == 1 else run.values.get("algorithm.anneal_steps", 0)


def find(run: Run) -> Record:
    """The run's record, or a blank one if it has none that can be read."""
    for archive in (None, run.folder.with_name(ARCHIVE)):
        with suppress(FileNotFoundError, *DAMAGED):
            return read(run.folder, archive)
    return Record(run, run.folder)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Records hold millions of small lists and no cycles, and the collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@gc_paused()
def read_all(root: Path, others: dict[str, Callable[[Path], Record]] | None = None) -> list[Record]:
    """Every run in a folder or an archive. `others` reads further kinds of folder, each known by a file's name."""
    readers: dict[str, Callable[[Path], Record]] = {RECORD: read, **(others or {})}
    records, archives = [], [root] if root.is_file() else []
    for place, subfolders, files in os.walk(root, followlinks=True):
        subfolders[:] = [] if RECORD in files else sorted(name for name in subfolders if not name.startswith("."))
        for name in (name for name in readers if name in files):
            records += _unless_damaged(os.path.join(place, name), readers[name], Path(place))
        if ARCHIVE in files:
            archives.append(Path(place, ARCHIVE))
    for archive in archives:
        for opened in _unless_damaged(archive, _open, archive):
            for path in (archive.parent / name for name in opened.namelist() if Path(name).name == RECORD):
                records += _unless_damaged(path, read, path.parent, archive)
    return records


def _unless_damaged(path: str | Path, reader: Callable[..., Any], *arguments: Path) -> list[Any]:
    try:
        return [reader(*arguments)]
    except (*DAMAGED, TypeError) as error:
        say(f"warning: {path} cannot be read and is left out ({describe(error)})")
        return []
