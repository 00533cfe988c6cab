"""Finding the one run and step that a user means."""

from pathlib import Path
from typing import Any

from dgbench.datasets.names import name_key
from dgbench.errors import UserError, require
from dgbench.reporting.cells import choose, is_pair
from dgbench.reporting.load import load_records
from dgbench.reporting.rows import Row, group_rows, text
from dgbench.selection import Choice, best_draw, best_step
from dgbench.store import Record


def _matches(record: Record, key: str, wanted: Any) -> bool:
    run = record.run
    own = {"target": "+".join(run.targets) or "none", "sources": "+".join(run.sources), "algorithm": run.method}
    value = (run.values | own | {"seed": run.seed, "draw": run.draw, "run": run.id}).get(key)
    if type(value) in (int, float):
        try:
            return float(wanted) == value
        except ValueError:
            return False
    return name_key(text(value)) == name_key(text(wanted))


def _describe(row: Row, sources: tuple[str, ...], targets: tuple[str, ...]) -> str:
    words = [f"{name}={getattr(row, name)}" for name in ("dataset", "backbone", "protocol", "algorithm")]
    words += [f"target={'+'.join(targets) or 'none'}", f"sources={'+'.join(sources)}" * row.chosen_sources, row.variant]
    return "\n  " + " ".join(filter(None, words))


def find_choice(results: str | Path, where: dict[str, Any], rule: str | None) -> tuple[Choice, str]:
    """Of the runs that match, the lowest seed's best under the rule; and that rule."""
    records = [record for record in load_records(results) if record.finished and not record.run.followup]
    own = [record for record in records if not is_pair(record) and "origin" not in record.run.settings]
    matching = [record for record in own if all(_matches(record, key, value) for key, value in where.items())]
    asked = " ".join(f"{key}={value}" for key, value in where.items())
    require(matching, f"no finished run in {results} matches {asked or 'this'}; train one first")
    kinds = {
        (row, tuple(record.run.sources), tuple(record.run.targets))
        for row in group_rows(matching)
        for record in row.records
    }
    if len(kinds) > 1:
        options = "".join(sorted({_describe(row, sources, targets) for row, sources, targets in kinds})[:24])
        raise UserError(f"{len(kinds)} models match; say which, or give a run's folder:{options}")
    seed = min(record.run.seed for record in matching)
    matching = [record for record in matching if record.run.seed == seed]
    run = matching[0].run
    rule = rule or run["protocol.selection"]
    if rule in ("oracle", "leave-one-out"):
        require(len(run.targets) == 1, f"the {rule} rule needs a run with one target")
        row = Row(run.settings, matching + [record for record in records if is_pair(record)])
        choice = next(iter(choose(row, rule).values())).choices.get(seed)
    else:
        choice = best_draw(best_step(record, rule) for record in matching)
    if choice is None:
        raise UserError(f"the {rule} rule has nothing to choose for {run}")
    return choice, rule
