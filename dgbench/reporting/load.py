"""Reading stored runs."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from dgbench import store
from dgbench.errors import require
from dgbench.progress import count, say
from dgbench.reporting import domainbed
from dgbench.reporting.rows import group_rows, key_of
from dgbench.store import Record

Results = str | Path | Iterable[Record]  # a folder, or what run_study returned
RUN_COLUMNS = [
    "run",
    "dataset",
    "backbone",
    "protocol",
    "origin",
    "algorithm",
    "variant",
    "stage",
    "target",
    "seed",
    "draw",
    "state",
]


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


def load_records(results: Results) -> list[Record]:
    if not isinstance(results, str | Path):
        return list(results)
    root = Path(results).expanduser()
    require(root.is_dir(), f"no runs in {root}: there is no such folder")
    with gc_paused():
        found = list(store.read_all(root, {domainbed.LOG: domainbed.read}))
    require(found, f"no runs in {root}")
    # Folders merged from several machines can hold a run twice.
    unique: dict[bytes, Record] = {}
    for record in sorted(found, key=lambda record: not record.finished):
        run = record.run
        unique.setdefault(key_of(run.settings, run.search, run.sources, run.targets, run.seed, run.draw), record)
    if repeats := len(found) - len(unique):
        say(f"warning: left out {count(repeats, 'run')} with the same settings, target, seed and draw as another")
    return list(unique.values())


def load_results(results: Results = store.RESULTS_DIR) -> pd.DataFrame:
    """One row per finished run, step, domain and split. `target` joins several with +, and accuracy is 0 to 1."""
    runs, blocks = [], []
    parts: list[list[str]] = []
    for row in group_rows(load_records(results)):
        for record in (record for record in row.records if record.finished and record.steps):
            run, accuracy = record.run, np.array(record.accuracy)
            names = [row.dataset, row.backbone, row.protocol, row.origin, row.algorithm, row.variant]
            stage = f"{run.followup}={run[run.followup]}" if run.followup else ""
            runs.append([run.id, *names, stage, "+".join(run.targets) or "none", run.seed, run.draw, record.state])
            loss = np.array(record.loss, float) if record.loss else np.full_like(accuracy, np.nan)
            numbers = np.broadcast_arrays(
                len(runs) - 1,
                np.array(record.steps)[:, None],
                len(parts) + np.arange(len(record.parts)),
                accuracy,
                loss,
            )
            blocks.append(np.stack(numbers, -1).reshape(-1, 5))
            parts += record.parts
    values = np.concatenate([np.empty((0, 5)), *blocks])
    owner, step, part = values[:, :3].astype(int).T
    frame = pd.DataFrame(runs, columns=RUN_COLUMNS).iloc[owner].reset_index(drop=True).assign(step=step)
    frame[["domain", "split"]] = pd.DataFrame(parts, columns=["domain", "split"]).iloc[part].reset_index(drop=True)
    return frame.assign(accuracy=values[:, 3], loss=values[:, 4])
