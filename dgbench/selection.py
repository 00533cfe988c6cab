"""The selection rules: which step of which draw stands for a cell."""

from collections.abc import Iterable
from typing import NamedTuple

from dgbench.store import Record

RULES = {
    "source": "mean accuracy on the sources' validation parts",
    "leave-one-out": "accuracy on each source, held out in turn",
    "oracle": "the target's own validation part, at the last step",
    "pooled": "accuracy on the sources' validation parts taken together",
    "last": "the last step; among draws, source validation",
}


class Choice(NamedTuple):
    score: float
    record: Record
    evaluation: int  # its position in the record

    @property
    def step(self) -> int:
        return self.record.steps[self.evaluation]

    def accuracy(self, target: str) -> float:
        return self.record.accuracy[self.evaluation][self.record.parts.index([target, "in"])]


def validation(record: Record, pooled: bool = False) -> list[float]:
    """Accuracy on the sources' validation parts, at each evaluation."""
    columns = [record.parts.index([domain, "out"]) for domain in record.run.sources]
    weights = [(column, record.sizes[column] if pooled else 1) for column in columns]
    total = sum(weight for _, weight in weights)
    return [sum([row[column] * weight for column, weight in weights]) / total for row in record.accuracy]


def scores(record: Record, rule: str, target: str, pairs: Iterable[Record]) -> dict[int, float]:
    """The score of each evaluation that the rule may choose. `pairs` hold out the target and one source each."""
    if rule in ("source", "pooled"):
        return dict(enumerate(validation(record, pooled=rule == "pooled")))
    if rule in ("oracle", "last"):
        if record.state == "diverged" or (rule == "oracle" and [target, "out"] not in record.parts):
            return {}
        return {len(record.steps) - 1: (record.curve(target, "out") if rule == "oracle" else validation(record))[-1]}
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


def best_step(record: Record, rule: str, target: str = "", pairs: Iterable[Record] = ()) -> Choice | None:
    """Ties go to the earliest step."""
    candidates = scores(record, rule, target, pairs) if record.steps else {}
    if not candidates:
        return None
    index = max(candidates, key=candidates.__getitem__)
    return Choice(candidates[index], record, index)


def best_draw(choices: Iterable[Choice | None]) -> Choice | None:
    """Ties go to the highest draw."""
    return max(filter(None, choices), key=lambda choice: (choice.score, choice.record.run.draw), default=None)


def kept(record: Record) -> Choice | None:
    """The evaluation whose weights a run keeps. A protocol's own rule never looks at the target."""
    return best_step(record, record.run["protocol.selection"])
