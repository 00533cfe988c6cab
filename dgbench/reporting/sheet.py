"""The rows of one table, with their cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgbench.errors import some, unknown
from dgbench.keys import Request
from dgbench.metrics import METRICS
from dgbench.reporting.cells import Cell, choose
from dgbench.reporting.rows import Row, by_table, group_rows
from dgbench.rules import POSITIVE, checked, optional
from dgbench.selection import RULES
from dgbench.store import Record

MANY = 12  # columns; past this, a table gives their mean, their spread and the worst


@dataclass(frozen=True, kw_only=True)
class View:
    """How a reader wants the runs shown. None leaves a choice to the runs."""

    selection: str | None = None
    tune: str | Sequence[str] = ()
    metric: str | None = None
    baseline: str | None = None
    margin: float | None = None
    sequential: bool = False  # the runs may have been finished before seed=auto took them up

    def __post_init__(self) -> None:
        for kind, name, choices in (("selection rule", self.selection, RULES), ("metric", self.metric, METRICS)):
            if name not in (None, *choices):
                raise unknown(kind, name, choices)
        checked("margin", self.margin, optional(POSITIVE))

    @classmethod
    def of_study(cls, request: Request) -> "View":
        return cls(selection=request.selection, margin=request.margin, sequential=request.sequential)


class Sheet:
    def __init__(self, rows: list[Row], view: View) -> None:
        first = rows[0]
        self.rows, self.followup, self.baseline = rows, first.followup, view.baseline
        self.rule = view.selection if view.selection and not self.followup else first.records[0].run.rule
        self.metric, self.chosen_by = view.metric or first.metric, first.metric
        self.validation_sites, self.test_sites = first.sites
        self.own_data = first.records[0].run.request.dataset.own
        self.names = {name: getattr(first, name) for name in ("dataset", "backbone", "protocol", "origin")}
        requests = [record.run.request for row in rows for record in row.records]
        adaptive = [request for request in requests if request.sequential]
        self.sequential = view.sequential or bool(adaptive)
        self.margin = view.margin or min(request.margin for request in adaptive or requests)
        chosen = {row: choose(row, self.rule, self.metric) for row in rows}
        self.domains = list(dict.fromkeys(name for row in rows for name in row.records[0].run.domains))
        rank = {name: number for number, name in enumerate(self.domains)}
        self.columns = sorted(
            {column for cells in chosen.values() for column in cells},
            key=lambda column: (
                column.locked,
                rank.get(column.sources, len(rank)),
                column.sources,
                rank[column.target],
            ),
        )
        self.cells = {row: [cells.get(column, Cell()) for column in self.columns] for row, cells in chosen.items()}

    @property
    def title(self) -> str:
        names = self.names
        origin = "" if names["origin"] == "dgbench" else f", run by {names['origin']}"
        rule = f"{self.rule} selection"
        if self.rule == "oracle":
            rule = "ORACLE selection (uses the target's labels)"
        elif self.validation_sites and self.rule != "last":
            rule = f"selection on {some(self.validation_sites, 3)}"
        metric = "" if self.metric == self.chosen_by == "accuracy" else f" by {self.chosen_by}"
        return f"{names['dataset']}, {names['backbone']}, protocol {names['protocol']}{origin}, {rule}{metric}"

    @property
    def measure(self) -> str:
        return METRICS[self.metric].title

    @property
    def many(self) -> bool:
        return len(self.columns) > MANY and not self.columns[0].sources

    @cached_property
    def held_out(self) -> list[int]:
        """Positions among the columns. Test sites count only where there is nothing else."""
        return [index for index, column in enumerate(self.columns) if not column.locked or self.columns[0].locked]

    @cached_property
    def averaged(self) -> list[int]:
        """Those of them that define the metric. If none does, all, and the average is empty."""
        defined = [n for n in self.held_out if not any(cells[n].undefined for cells in self.cells.values())]
        return defined or self.held_out

    @property
    def free_domains(self) -> list[str]:
        return [name for name in self.domains if name not in (*self.validation_sites, *self.test_sites)]

    @property
    def complete(self) -> bool:
        """Whether every domain without a fixed role is held out, or none is."""
        return [str(column) for column in self.columns if not column.locked] in (self.free_domains, [])

    def lost(self, row: Row) -> bool:
        return any(self.cells[row][index].lost for index in self.averaged)

    @cached_property
    def averages(self) -> dict[Row, dict[int, float]]:
        """Over targets, within each seed that has them all."""
        result = {}
        for row, cells in self.cells.items():
            scores = [cells[index].scores for index in self.averaged]
            seeds = sorted(set.intersection(*map(set, scores)))
            result[row] = {seed: float(np.mean([values[seed] for values in scores])) for seed in seeds}
        return result

    def worst(self, row: Row, most: int) -> list[int]:
        """The averaged columns with the lowest means."""
        means = {n: np.mean(list(scores.values())) for n in self.averaged if (scores := self.cells[row][n].scores)}
        return sorted(means, key=lambda index: float(means[index]))[:most]


def sheets_of(records: list[Record], view: View) -> list[Sheet]:
    rows = group_rows(records, [view.tune] if isinstance(view.tune, str) else view.tune)
    rows = [row for row in rows if row.settings.get("final_step") is None]
    tested = [row for row in rows if any(record.run.tested for record in row.records)]
    names = {name: None for row in tested for name in (row.label, row.algorithm)}
    if view.baseline not in (None, *names):
        raise unknown("baseline", view.baseline, names)
    return [sheet for group in by_table(tested).values() if (sheet := Sheet(group, view)).columns]
