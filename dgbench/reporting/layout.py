"""A table before it has a format."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dgbench.reporting.rows import COLUMNS, Row
from dgbench.reporting.sheet import Sheet
from dgbench.reporting.statistics import mean_and_error

EMPTY = "–"


@dataclass
class Table:
    title: str
    caption: str
    header: list[str]
    labels: int = 1  # the leading columns that hold text
    body: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)  # (row, column)
    verdicts: dict[tuple[int, int], str] = field(default_factory=dict)  # for formats that mark them in the cells
    legend: str = ""  # of those
    behind: dict[tuple[int, int], tuple[Row, list[int]]] = field(default_factory=dict)  # a cell's row and columns
    data: list[dict[str, Any]] = field(default_factory=list)  # the same content, unrounded, for CSV and pandas


def summarise(values: Iterable[float], ddof: int) -> dict[str, float]:
    values = list(values)
    mean, error = mean_and_error(values, ddof)
    return {"mean": mean, "stderr": error, "n": len(values)}


def shown(summary: dict[str, float]) -> str:
    if math.isnan(summary["mean"]):
        return EMPTY
    return f"{summary['mean']:.1f}" + ("" if math.isnan(summary["stderr"]) else f" ± {summary['stderr']:.1f}")


def identity(sheet: Sheet, row: Row) -> dict[str, Any]:
    """The columns that name a row in CSV."""
    names = sheet.names | {"algorithm": row.algorithm, "variant": row.variant, "selection": sheet.rule}
    names |= {"metric": sheet.metric, "chosen_by": sheet.chosen_by}
    if row.followup:
        own = [row.followup, *(key for key in (*COLUMNS, "adapt.setting") if key.startswith(row.followup))]
        names |= {key.rpartition(".")[2]: row.settings.get(key, 0.0) for key in own}
    return names
