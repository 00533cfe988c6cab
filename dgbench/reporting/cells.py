"""Applying a selection rule to one row: the run and step behind each of its cells, and their scores."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dgbench import predictions
from dgbench.hashing import key_of
from dgbench.metrics import METRICS, Outcome
from dgbench.reporting.rows import Row
from dgbench.selection import Choice, best_draw, best_step, kept, validation
from dgbench.store import Record

NEAR_CHANCE = 0.1  # of the way from chance to perfect
BY_TARGET = ("oracle", "leave-one-out")  # the other rules choose alike for all of a run's targets


class Column(NamedTuple):
    sources: str  # empty when they are all the other domains
    target: str
    locked: bool = False  # a test site

    def __str__(self) -> str:
        name = f"{self.target} (test)" if self.locked else self.target
        return f"{self.sources} → {name}" if self.sources else name


@dataclass
class Cell:
    choices: dict[int, Choice] = field(default_factory=dict)  # by seed; for a test site, the first fold's
    candidates: list[Choice] = field(default_factory=list)  # the best step of every finished run
    scores: dict[int, float] = field(default_factory=dict)  # percent, by seed; for a test site, the folds' mean
    draws: dict[int, int] = field(default_factory=dict)  # how many each seed chose among
    lost: set[int] = field(default_factory=set)  # seeds that diverged before the rule had anything to choose
    unfinished: int = 0
    unscorable: int = 0  # finished runs that lack what the rule needs
    undefined: str = ""  # why the metric has no value for some seed

    @cached_property
    def near_chance(self) -> bool:
        return any(is_near_chance(choice.record, choice.evaluation) for choice in self.choices.values())

    @property
    def first_step(self) -> bool:
        """Whether the model after one step beat all later ones."""
        return any(choice.step == 0 and len(choice.record.steps) > 1 for choice in self.choices.values())


def chance(record: Record) -> float:
    """What always naming the largest class scores on validation. Without counts, classes are taken as even."""
    if not record.class_counts:
        return 1 / len(record.run.classes)
    counts = np.array([record.class_counts[column] for column in record.validating])
    return float((counts / counts.sum(1, keepdims=True)).mean(0).max())


@lru_cache(maxsize=256)  # a run that holds out many sites fills many cells
def is_near_chance(record: Record, index: int) -> bool:
    if record.run.followup or not record.run.classes:
        return False
    columns = record.validating
    level, reached = chance(record), sum(record.accuracy[index][column] for column in columns) / len(columns)
    if record.run.metric in ("auroc", "balanced_accuracy"):  # these are for where accuracy says little
        level = 0.5 if record.run.metric == "auroc" else 1 / len(record.run.classes)
        reached = validation(record)[index]
    return reached <= level + NEAR_CHANCE * (1 - level) + 1e-9


def outcome(choice: Choice, target: str) -> Outcome | None:
    return predictions.outcome(choice.record, choice.evaluation, choice.record.column(target, "in"))


def percent(choice: Choice, target: str, metric: str | None = None) -> float:
    """By the run's own metric, or another."""
    record = choice.record
    if metric in (None, record.run.metric):
        return 100 * choice.tested(target)
    if metric == "accuracy":
        return 100 * record.accuracy[choice.evaluation][record.column(target, "in")]
    return METRICS[str(metric)].percent(outcome(choice, target))


def _why_undefined(choice: Choice, target: str) -> str:
    if (found := outcome(choice, target)) is None:
        return "The runs stored no predictions"
    if len(found.present) < 2:
        return "The tested images have one class, so the metric has no value"
    return "The runs stored no usable probabilities for that step"


def choose(row: Row, rule: str, metric: str | None = None) -> dict[Column, Cell]:
    def twin(record: Record) -> bytes:
        return key_of(record.run.settings, record.run.seed, record.run.draw)

    pairs = defaultdict(list)
    for record in row.records if rule == "leave-one-out" else ():
        if record.run.is_pair and record.finished:
            pairs[twin(record)].append(record)

    @cache
    def step_of(record: Record, target: str) -> tuple[Choice | None, bool]:
        """With whether a run behind it diverged."""
        helpers = [pair for pair in pairs[twin(record)] if target in pair.run.targets] if pairs else []
        choice = kept(record) if row.followup else best_step(record, rule, target, helpers)
        return choice, any(other.state == "diverged" for other in (record, *helpers))

    cells = {}
    for column, seeds in _options(row).items():
        cells[column] = cell = Cell()
        for seed, records in sorted(seeds.items()):
            folds: dict[tuple, list[Choice]] = defaultdict(list)
            draws, diverged = 0, False
            for record in (record for record in records if record.finished):
                choice, failed = step_of(record, column.target if rule in BY_TARGET else "")
                if choice:
                    folds[tuple(record.run.targets)].append(choice)
                    cell.candidates.append(choice)
                diverged |= failed
                cell.unscorable += not choice and not failed
                draws += bool(choice or failed)
                cell.draws[seed] = draws
            cell.unfinished += sum(not record.finished for record in records)
            if best := [choice for _, found in sorted(folds.items()) if (choice := best_draw(found))]:
                cell.choices[seed], cell.draws[seed] = best[0], draws // len(best)
                if math.isnan(score := fmean(percent(choice, column.target, metric) for choice in best)):
                    cell.undefined = _why_undefined(best[0], column.target)
                else:
                    cell.scores[seed] = score
            elif diverged:
                cell.lost.add(seed)
    return cells


def _options(row: Row) -> dict[Column, dict[int, list[Record]]]:
    """By column and seed."""
    options: dict[Column, dict[int, list[Record]]] = defaultdict(lambda: defaultdict(list))
    singles = (record for record in row.records if not record.run.is_pair)
    for record in sorted(singles, key=lambda record: record.folder.name):
        run = record.run
        for target in run.targets if row.followup else run.tested:
            column = Column("+".join(run.settings.get("sources", ())), target, target in run.test_sites)
            options[column][run.seed].append(record)
    return options
