"""Finding the one run and step that a user means."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dgbench.errors import UserError, require
from dgbench.reporting.cells import choose
from dgbench.reporting.load import load_records
from dgbench.reporting.rows import LABELS, Row, group_rows, text
from dgbench.reporting.where import equal, takes
from dgbench.run import Run, target_name
from dgbench.selection import Choice, best_draw, best_step
from dgbench.store import Record

MOST_OFFERED = 24
Facts = dict[str, Any]
Option = tuple[Facts, list[Record]]  # runs that differ only in seed and draw, with what they have in common


def _options(records: list[Record]) -> list[Option]:
    found = []
    for row in group_rows(records):
        by_roles = defaultdict(list)
        for record in row.records:
            by_roles[target_name(record.run.targets), "+".join(record.run.sources)].append(record)
        settings = {
            LABELS.get(key, key): text(value)[:8] if key in LABELS else value for key, value in row.settings.items()
        }
        for (target, sources), group in by_roles.items():
            found.append((settings | {"algorithm": row.algorithm, "target": target, "sources": sources}, group))
    return found


def _narrowed(options: list[Option], key: str, wanted: Any) -> list[Option]:
    """Those that `_offer` names by this very word, or else the runs that a report would take."""
    if exact := [(facts, group) for facts, group in options if equal(facts.get(key), wanted)]:
        return exact
    found = [(facts, [record for record in group if takes(record.run, key, wanted)]) for facts, group in options]
    return [(facts, group) for facts, group in found if group]


def _offer(options: list[Option], has_current_data: Callable[[Run], bool]) -> str:
    """A line for each option, with the keys that tell it from the others."""
    names = ["dataset", "backbone", "protocol", "algorithm", "target", *(key for facts, _ in options for key in facts)]
    several_versions = len({facts.get("data") for facts, _ in options}) > len(
        {facts["dataset"] for facts, _ in options}
    )
    lines = []
    for facts, records in options[:MOST_OFFERED]:
        words, rivals = [], [other for other, _ in options if other is not facts]
        for key in dict.fromkeys(names):
            left = [other for other in rivals if text(other.get(key)) == text(facts.get(key))]
            if len(left) < len(rivals):
                words.append(f"{key}={text(facts.get(key))}")
            rivals = left
        remark = ""
        if several_versions and has_current_data(records[0].run):
            remark = "  # the current data"
        elif several_versions and not any(any(record.folder.glob("weights-*")) for record in records):
            words, remark = (
                [],
                f"# {shlex.join(words)} kept no weights, and needs dataset.path= of the data that it had",
            )
        lines.append(f"\n  {shlex.join(words or ([] if remark else [f'run={records[0].run.id}']))}{remark}")
    return "".join(lines)


def find_choice(
    results: str | Path, where: dict[str, Any], rule: str | None, has_current_data: Callable[[Run], bool]
) -> tuple[Choice, str]:
    """Of the runs that match, the lowest seed's best under the rule; and that rule."""
    records = [record for record in load_records(results) if record.finished and not record.run.followup]
    options = _options([r for r in records if not r.run.is_pair and "origin" not in r.run.settings])
    for key, wanted in where.items():
        options = _narrowed(options, key, wanted)
    distinct: dict[tuple[str, ...], Option] = {}  # the default draw can be all that two rows have of a target
    for facts, group in options:
        distinct.setdefault(tuple(record.run.id for record in group), (facts, group))
    options = list(distinct.values())
    asked = " ".join(f"{key}={value}" for key, value in where.items())
    require(options, f"no finished run in {results} matches {asked or 'this'}; train one first")
    if len(options) > 1:
        offer = _offer(options, has_current_data)
        raise UserError(f"{len(options)} models match; add the keys of one, or give a run's folder:{offer}")
    seed = min(record.run.seed for record in options[0][1])
    matching = [record for record in options[0][1] if record.run.seed == seed]
    run = matching[0].run
    rule = rule or run.rule
    if rule in ("oracle", "leave-one-out"):
        require(len(run.targets) == 1, f"the {rule} rule needs a run with one target")
        row = Row(run.settings, matching + [record for record in records if record.run.is_pair])
        choice = next(iter(choose(row, rule).values())).choices.get(seed)
    else:
        choice = best_draw(best_step(record, rule) for record in matching)
    if choice is None:
        raise UserError(f"the {rule} rule has nothing to choose for {run}")
    return choice, rule
