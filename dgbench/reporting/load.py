"""Reading stored runs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from dgbench import store
from dgbench.errors import require
from dgbench.hashing import key_of
from dgbench.predictions import Predictions
from dgbench.progress import count, say
from dgbench.reporting import domainbed
from dgbench.reporting.rows import group_rows
from dgbench.reporting.where import Where, matching
from dgbench.run import target_name
from dgbench.selection import kept
from dgbench.store import Record

Results = str | Path | Iterable[str | Path | Record]  # folders, or what run_study returned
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

IMAGE_COLUMNS = ["step", "path", "domain", "split", "label", "predicted", "confidence"]


def _read(root: Path) -> list[Record]:
    require(root.exists(), f"no runs in {root}: there is no such folder")
    found = store.read_all(root, {domainbed.LOG: domainbed.read})
    require(found, f"no runs in {root}")
    return found


def load_records(results: Results, where: Where | None = None) -> list[Record]:
    items = [results] if isinstance(results, str | Path) else list(results)
    found = [item for item in items if isinstance(item, Record)]
    if roots := dict.fromkeys(Path(item).expanduser() for item in items if not isinstance(item, Record)):
        stored = [record for root in roots for record in _read(root)]
        domainbed.sort_out_keys([record for record in stored if "origin" in record.run.settings])
        found = _once_each([*found, *stored])
    return matching(found, where)


def _once_each(found: list[Record]) -> list[Record]:
    # Folders merged from several machines can hold a run twice. A run that a fix revised has further resolved values.
    unique: dict[bytes, Record] = {}
    repeats = 0
    for record in sorted(found, key=lambda record: (-len(record.run.resolved), not record.finished)):
        run = record.run
        first = unique.setdefault(
            key_of(run.settings, run.search, run.sources, run.targets, run.seed, run.draw), record
        )
        repeats += first is not record and len(first.run.resolved) == len(run.resolved)
    if repeats:
        say(f"warning: left out {count(repeats, 'run')} with the same settings, target, seed and draw as another")
    wanted = set(map(id, unique.values()))
    return [record for record in found if id(record) in wanted]


def _finished(results: Results, where: Where | None) -> Iterator[tuple[Record, list]]:
    """Each run that has a result, with its values for RUN_COLUMNS."""
    for row in group_rows(load_records(results, where)):
        for record in (record for record in row.records if record.finished and record.steps):
            run = record.run
            names = [row.dataset, row.backbone, row.protocol, row.origin, row.algorithm, row.variant]
            followup = f"{run.followup.group}={run.followup.name}" if run.followup else ""
            yield record, [run.id, *names, followup, target_name(run.targets), run.seed, run.draw, record.state]


@store.gc_paused()
def load_results(results: Results = store.RESULTS_DIR, where: Where | None = None) -> pd.DataFrame:
    """One row per finished run, step, domain and split. `target` joins several with +, and accuracy is 0 to 1."""
    runs, blocks = [], []
    parts: list[list[str]] = []
    for record, names in _finished(results, where):
        accuracy = np.array(record.accuracy)
        runs.append(names)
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


def probability_columns(probabilities: np.ndarray, classes: list[str]) -> pd.DataFrame:
    return pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])


def load_predictions(
    results: Results = store.RESULTS_DIR, where: Where | None = None, probabilities: bool = False
) -> pd.DataFrame:
    """One row per finished run and scored image, at the step that the protocol's rule chooses within that run."""
    frames, without = [], 0
    for record, names in _finished(results, where):
        choice, stored = kept(record), Predictions.load(record)
        without += stored is None
        if choice and stored:
            classes, parts = (
                np.array(record.run.classes, object),
                np.repeat(np.array(record.parts, object), record.sizes, 0),
            )
            labels = classes[stored.labels], classes[stored.predicted[choice.evaluation]]
            values = [*names, choice.step, stored.paths, *parts.T, *labels, stored.confidence[choice.step]]
            frames.append(pd.DataFrame(dict(zip([*RUN_COLUMNS, *IMAGE_COLUMNS], values, strict=True))))
            if probabilities and choice.step in stored.probabilities:
                frames[-1] = frames[-1].join(probability_columns(stored.probabilities[choice.step], record.run.classes))
    if without:
        say(f"warning: left out {count(without, 'run')} without predictions; format 1 and DomainBed store none")
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=[*RUN_COLUMNS, *IMAGE_COLUMNS])
