"""The selection rules: which step of which draw stands for a cell."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from dgbench.store import Record

Scores = dict[int, float]  # by evaluation, for those that a rule may choose


class Choice(NamedTuple):
    score: float
    record: Record
    evaluation: int  # its position in the record

    @property
    def step(self) -> int:
        return self.record.steps[self.evaluation]

    def tested(self, target: str) -> float:
        return self.record.score(self.evaluation, self.record.column(target, "in"))


def validation(record: Record, pooled: bool = False) -> list[float]:
    """At each evaluation, the run's metric, averaged over the validation parts that define it."""
    rows: Sequence[Sequence] = record.scores or record.accuracy
    columns = record.validating
    if record.scores:
        columns = [column for column in columns if all(row[column] is not None for row in rows)]
    if len(columns) > 1 and not pooled:  # a report does this for every run
        return [sum(values) / len(columns) for values in map(itemgetter(*columns), rows)]
    weights = [(column, record.sizes[column] if pooled else 1) for column in columns]
    total = sum(weight for _, weight in weights) or 1
    return [sum([row[column] * weight for column, weight in weights]) / total for row in rows]


def _source(record: Record, target: str, pairs: Iterable[Record]) -> Scores:
    return dict(enumerate(validation(record)))


def _pooled(record: Record, target: str, pairs: Iterable[Record]) -> Scores:
    return dict(enumerate(validation(record, pooled=True)))


def _last(record: Record, target: str, pairs: Iterable[Record]) -> Scores:
    return {} if record.state == "diverged" else {len(record.steps) - 1: validation(record)[-1]}


def _oracle(record: Record, target: str, pairs: Iterable[Record]) -> Scores:
    if record.state == "diverged" or [target, "out"] not in record.parts:
        return {}
    return {len(record.steps) - 1: record.curve(target, "out")[-1]}


def _leave_one_out(record: Record, target: str, pairs: Iterable[Record]) -> Scores:
    held_out = {name: pair for pair in pairs for name in pair.run.targets if name != target and pair.steps}
    if set(held_out) != set(record.run.sources):
        return {}
    curves = [
        dict(zip(held_out[name].steps, held_out[name].curve(name, "in"), strict=True)) for name in record.run.sources
    ]
    return {
        index: sum([curve[step] for curve in curves]) / len(curves)
        for index, step in enumerate(record.steps)
        if all(step in curve for curve in curves)
    }


# `pairs` are the runs that hold out the target and one source each.
RULES: dict[str, Callable[[Record, str, Iterable[Record]], Scores]] = {
    "source": _source,
    "leave-one-out": _leave_one_out,
    "oracle": _oracle,
    "pooled": _pooled,
    "last": _last,
}


def _merit(record: Record, evaluation: int, score: float) -> tuple[float, ...]:
    """A user's validation sets can be small enough to tie often. There, the lower source loss settles it."""
    losses = [record.loss[evaluation][column] for column in record.validating]
    return round(score, 12), -sum(math.inf if loss is None else loss for loss in losses)


def best_step(record: Record, rule: str, target: str = "", pairs: Iterable[Record] = ()) -> Choice | None:
    """Remaining ties go to the earliest step."""
    scores = RULES[rule](record, target, pairs) if record.steps else {}
    if record.scores:
        scores = {index: score for index, score in scores.items() if not math.isnan(score)}
    if record.first_choice:
        scores = {index: score for index, score in scores.items() if record.steps[index] >= record.first_choice}
    if not scores:
        return None
    if record.run.request.dataset.own:
        best = round(max(scores.values()), 12)
        tied = (index for index in scores if round(scores[index], 12) == best)
        index = max(tied, key=lambda index: _merit(record, index, best))
    else:
        index = max(scores, key=scores.__getitem__)
    return Choice(scores[index], record, index)


def best_draw(choices: Iterable[Choice | None]) -> Choice | None:
    """Remaining ties go to the highest draw."""

    def merit(choice: Choice) -> tuple[float, ...]:
        run = choice.record.run
        if run.request.dataset.own and not run.followup:
            return *_merit(choice.record, choice.evaluation, choice.score), run.draw
        return choice.score, run.draw

    return max(filter(None, choices), key=merit, default=None)


def kept(record: Record) -> Choice | None:
    """The evaluation whose weights a run keeps. An adaptation or attack has only one."""
    if record.run.followup:
        return Choice(0, record, 0) if record.steps else None
    return best_step(record, record.run.rule)


def choosable_steps(record: Record) -> set[int]:
    """The last step, and those that a rule chooses from this run alone."""
    choices = [] if record.run.followup else [best_step(record, rule) for rule in RULES]
    return {record.steps[-1], *(choice.step for choice in choices if choice)}
