"""Narrowing runs by the keys that they were made with."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dgbench.datasets.names import name_key
from dgbench.errors import require, some
from dgbench.keys import Training
from dgbench.reporting.rows import LABELS, text
from dgbench.rules import defaults_of
from dgbench.run import Run, target_name
from dgbench.store import Record

Where = Mapping[str, Any]
ABSENT = {"averaging": "none", "head": "linear", "origin": "dgbench", "validation": None, "test": None}
EVERYTHING = (("seed", "auto"), ("target", "all"), ("target", "each"))
LABELLED = {label: key for key, label in LABELS.items()}


def equal(value: Any, wanted: Any) -> bool:
    if type(value) in (int, float):
        try:
            return float(wanted) == value
        except (TypeError, ValueError):
            return False
    return name_key(text(value)) == name_key(text(wanted))


def _values(run: Run, key: str) -> list[Any]:
    """What `key` may be given as, for this run. Empty if the run has no such key."""
    own: dict[str, list[Any]] = {
        "seed": [run.seed],
        "draw": [run.draw],
        "run": [run.id] if key == "run" else [],
        "algorithm": [run.method],
        "target": [*run.targets, target_name(run.targets)],
        "sources": ["+".join(run.sources)],
    }
    if key in own:
        return own[key]
    if key in LABELLED:
        return [text(run.settings.get(LABELLED[key]))[:8]]
    found = [values[key] for values in (run.settings, run.resolved) if key in values]
    found = found or [values[key] for values in (defaults_of(Training), ABSENT) if key in values]
    typed = [word.partition("=")[2] for word in run.request.command or () if word.partition("=")[0] == key]
    return [*found, *typed, *(found[0] if key in ("validation", "test") and found[0] else ())]


def _options(wanted: Any) -> list[Any]:
    if isinstance(wanted, list | tuple | set | range):
        return list(wanted)
    if counted := re.fullmatch(r"range\((?:(\d{1,5}), ?)?(\d{1,5})\)", str(wanted)):
        return list(range(int(counted[1] or 0), int(counted[2])))
    return [wanted, *str(wanted).removeprefix("[").removesuffix("]").split(",")]


def _any_equal(values: list[Any], options: list[Any]) -> bool:
    return any(equal(value, option) for value in values for option in options)


def takes(run: Run, key: str, wanted: Any) -> bool:
    return (key, wanted) in EVERYTHING or _any_equal(_values(run, key), _options(wanted))


def _own_states(records: list[Record]) -> Iterable[str]:
    return map(Record.live_state, records)


def matching(
    records: list[Record],
    where: Where | None,
    strict: bool = False,
    states: Callable[[list[Record]], Iterable[str]] = _own_states,
) -> list[Record]:
    """Commas give alternatives. Unless `strict`, a method's own key narrows only the methods that have it."""
    for key, wanted in (where or {}).items():
        if not strict and (key, wanted) in EVERYTHING:
            continue
        if key == "state":
            values = [[state] for state in states(records)]
        else:
            values = [_values(record.run, key) for record in records]
        options = _options(wanted)
        require(any(values), f"no run has the key '{key}'")
        owners = {record.run.method for record, found in zip(records, values, strict=True) if found}
        spared = not strict and key.startswith(("algorithm.", "averaging."))
        matches = [_any_equal(found, options) for found in values]
        known = dict.fromkeys(text(found[0]) for found in values if found)
        require(
            any(matches),
            f"no run matches {key}={wanted}; there {'are' if len(known) > 1 else 'is'} {some(known, 12)}",
        )
        records = [
            record
            for record, match in zip(records, matches, strict=True)
            if match or (spared and record.run.method not in owners)
        ]
    return records
