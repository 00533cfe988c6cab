"""Applying a selection rule to the rows of one table."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dgbench import predictions
from dgbench.hashing import key_of
from dgbench.reporting.rows import Row
from dgbench.selection import Choice, best_draw, best_step, kept, validation
from dgbench.store import Record

NEAR_CHANCE = 0.1  # of the way from chance to perfect


class Column(NamedTuple):
    sources: str  # empty when they are all the other domains
    target: str

    def __str__(self) -> str:
        return f"{self.sources} → {self.target}" if self.sources else self.target


@dataclass
class Cell:
    choices: dict[int, Choice] = field(default_factory=dict)  # by seed
    candidates: list[Choice] = field(default_factory=list)  # the best step of every finished run
    accuracy: dict[int, float] = field(default_factory=dict)  # percent, by seed
    draws: dict[int, int] = field(default_factory=dict)  # how many each seed chose among
    lost: set[int] = field(default_factory=set)  # seeds that diverged before the rule had anything to choose
    unfinished: int = 0
    unscorable: int = 0  # finished runs that lack what the rule needs

    @cached_property
    def near_chance(self) -> bool:
        return any(is_near_chance(choice.record, choice.evaluation) for choice in self.choices.values())

    @property
    def first_step(self) -> bool:
        """Whether the model after one step beat all later ones."""
        return any(choice.step == 0 and len(choice.record.steps) > 1 for choice in self.choices.values())


def chance(record: Record) -> float:
    """What always naming the largest class scores on source validation. Without counts, classes are taken as even."""
    if not record.class_counts:
        return 1 / len(record.run.classes)
    counts = np.array([record.class_counts[record.column(name, "out")] for name in record.run.sources])
    return float((counts / counts.sum(1, keepdims=True)).mean(0).max())


def is_near_chance(record: Record, index: int) -> bool:
    if record.run.followup or not record.run.classes:
        return False
    level = chance(record)
    return validation(record)[index] <= level + NEAR_CHANCE * (1 - level) + 1e-9


def choose(row: Row, rule: str) -> dict[Column, Cell]:
    def twin(record: Record) -> bytes:
        return key_of(record.run.settings, record.run.seed, record.run.draw)

    pairs = defaultdict(list)
    for record in (
        record for record in row.records if rule == "leave-one-out" and record.run.is_pair and record.finished
    ):
        pairs[twin(record)].append(record)
    options: dict[Column, dict[int, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in sorted(
        (record for record in row.records if not record.run.is_pair), key=lambda record: record.folder.name
    ):
        run = record.run
        for target in run.targets:
            options[Column("+".join(run.settings.get("sources", ())), target)][run.seed].append(record)

    cells = {}
    for column, seeds in options.items():
        cells[column] = cell = Cell()
        for seed, records in sorted(seeds.items()):
            found: list[Choice] = []
            diverged = False
            for record in records:
                if not record.finished:
                    cell.unfinished += 1
                    continue
                helpers = [pair for pair in pairs[twin(record)] if column.target in pair.run.targets] if pairs else []
                choice = kept(record) if row.followup else best_step(record, rule, column.target, helpers)
                failed = any(other.state == "diverged" for other in (record, *helpers))
                found += filter(None, [choice])
                diverged |= failed
                cell.unscorable += not choice and not failed
                cell.draws[seed] = cell.draws.get(seed, 0) + bool(choice or failed)
            cell.candidates += found
            if choice := best_draw(found):
                cell.choices[seed], cell.accuracy[seed] = choice, 100 * choice.accuracy(column.target)
            elif diverged:
                cell.lost.add(seed)
    return cells


def confusion(choice: Choice, target: str) -> np.ndarray | None:
    return predictions.confusion(choice.record, choice.evaluation, choice.record.column(target, "in"))


class Sheet:
    """One table's rows under one rule."""

    def __init__(self, rows: list[Row], rule: str | None) -> None:
        first = rows[0]
        self.rows, self.followup = rows, first.followup
        self.rule = rule if rule and not self.followup else first.records[0].run.rule
        self.own_data = first.records[0].run.request.dataset.own
        self.names = {name: getattr(first, name) for name in ("dataset", "backbone", "protocol", "origin")}
        chosen = {row: choose(row, self.rule) for row in rows}
        self.domains = list(dict.fromkeys(name for row in rows for name in row.records[0].run.domains))
        rank = {name: number for number, name in enumerate(self.domains)}
        self.columns = sorted(
            {column for cells in chosen.values() for column in cells},
            key=lambda column: (rank.get(column.sources, len(rank)), column.sources, rank[column.target]),
        )
        self.cells = {row: [cells.get(column, Cell()) for column in self.columns] for row, cells in chosen.items()}

    @property
    def title(self) -> str:
        names = self.names
        origin = "" if names["origin"] == "dgbench" else f", run by {names['origin']}"
        rule = "ORACLE selection (uses the target's labels)" if self.rule == "oracle" else f"{self.rule} selection"
        return f"{names['dataset']}, {names['backbone']}, protocol {names['protocol']}{origin}, {rule}"

    @property
    def complete(self) -> bool:
        """Whether the columns are all the domains, each held out in turn."""
        return [str(column) for column in self.columns] == self.domains

    def seeds(self, row: Row) -> list[int]:
        """Those with a result in every column."""
        return sorted(set.intersection(*(set(cell.accuracy) for cell in self.cells[row])))

    def lost(self, row: Row) -> bool:
        return any(cell.lost for cell in self.cells[row])

    @cached_property
    def averages(self) -> dict[Row, dict[int, float]]:
        """Over targets, within each seed."""
        return {
            row: {seed: float(np.mean([cell.accuracy[seed] for cell in cells])) for seed in self.seeds(row)}
            for row, cells in self.cells.items()
        }
