"""Listing stored runs, and removing some."""

import math
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import pandas as pd
from filelock import Timeout

from dgbench import store
from dgbench.errors import require
from dgbench.files import human_size
from dgbench.progress import count, say
from dgbench.reporting.rows import group_rows
from dgbench.reporting.where import Where, matching
from dgbench.run import short_name
from dgbench.selection import kept
from dgbench.store import Record
from dgbench.study.status import live_states

COLUMNS = ["dataset", "algorithm", "target", "seed", "draw", "state", "score", "bytes", "folder"]


def _found(folder: str | Path, where: Where | None) -> list[Record]:
    records = store.read_all(Path(folder).expanduser())
    require(records, f"no runs in {folder}")
    return matching(records, where, strict=True, states=live_states)


def _score(record: Record) -> float:
    """At the held-out domains and the step that the protocol's rule chooses."""
    choice, targets = kept(record) if record.finished else None, record.run.targets or record.run.test_sites
    return 100 * fmean(map(choice.tested, targets)) if choice and targets else math.nan


def _frame(records: list[Record]) -> pd.DataFrame:
    states, lines = dict(zip(records, live_states(records), strict=True)), {}
    for row in group_rows(records):
        for record in sorted(row.records, key=lambda record: (record.run.seed, record.run.draw, record.run.targets)):
            run, files = record.run, () if record.archive else record.folder.rglob("*")
            name = f"{row.label} {run.followup.group}={run.followup.name}" if run.followup else row.label
            outcome = states[record], _score(record), sum(file.stat().st_size for file in files if file.is_file())
            place = str(record.archive or record.folder)
            lines[record] = [row.dataset, name, short_name(run.targets), run.seed, run.draw, *outcome, place]
    return pd.DataFrame(list(lines.values()), columns=COLUMNS)


@store.gc_paused()
def list_runs(results: str | Path = store.RESULTS_DIR, where: Where | None = None) -> pd.DataFrame:
    """What `dgbench runs` shows."""
    return _frame(_found(results, where))


def as_text(frame: pd.DataFrame) -> str:
    shown = frame.assign(bytes=frame.bytes.map(human_size)).rename(columns={"bytes": "size"})
    listing = shown.to_string(index=False, na_rep="–", float_format="{:.1f}".format)
    return f"{listing}\n{count(len(frame), 'run')}, {human_size(frame.bytes.sum())}"


def delete_runs(results: str | Path, where: Where, agreed: Callable[[str], bool]) -> None:
    """`agreed` is shown what would go."""
    require(where, "--delete needs a KEY=VALUE that says which runs, such as state=failed or algorithm=irm")
    records, doomed = _found(results, where), []
    for record, state in zip(records, live_states(records), strict=True):
        if state in ("running", "queued"):
            say(f"Keeping {record.run}, which is {state}")
        elif not record.archive and record.folder.name == record.run.id:  # any other folder may hold more than a run
            doomed.append(record)
    require(doomed, "none of these runs can be removed: they are in progress, or in an archive or a renamed folder")
    require(agreed(as_text(_frame(doomed))), "nothing was removed")
    say(f"Removed {count(sum(map(_remove, doomed)), 'run')}")


def _remove(record: Record) -> bool:
    gone = record.folder.with_name(f".{record.folder.name}.removed")  # so that no reader sees half a run
    try:
        with store.lock(record.folder, timeout=0):
            record.folder.rename(gone)
    except Timeout:
        say(f"Keeping {record.run}, which has started")
        return False
    if gone.is_symlink():
        gone.unlink()
    else:
        shutil.rmtree(gone)
    return True
