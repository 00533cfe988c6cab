"""Which images a run learns from, is selected on and is tested on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.leakage import Used, groups_for_target
from dgbench.datasets.splits import IN, UNDECIDED, Chooser, divide, first_groups, nearest_groups, shuffled

Parts = dict[tuple[str, str], np.ndarray]  # (domain, "in" or "out") -> positions in the catalog


@dataclass(frozen=True, kw_only=True)
class Cast:
    """All that decides a fold."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]
    seed: int
    official: bool = False
    whole_target: bool = False
    pair: bool = False  # each target's score selects a model for the other


@dataclass(frozen=True)
class Fold:
    training: dict[str, np.ndarray]  # by source
    scored: Parts  # the sources' validation parts come first; no rule reads their training parts
    set_aside: int = 0  # images that the rule against leakage took out
    leaked: int = 0  # images that it would take out, and that a published split keeps

    @property
    def size(self) -> int:
        return sum(map(len, (*self.training.values(), *self.scored.values())))

    def same_parts(self, other: "Fold") -> bool:
        ours, theirs = ([*fold.training.values(), *fold.scored.values()] for fold in (self, other))
        return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


class Divider:
    """Divides domains by the split that came with them (`given`: train, val, test or nothing), or else at random."""

    def __init__(self, catalog: Catalog, given: np.ndarray | None, seed: int, units: np.ndarray, choose: Chooser):
        self.catalog, self.given, self.seed, self.units, self.choose = catalog, given, seed, units, choose

    def named(self, rows: np.ndarray, *splits: str) -> np.ndarray:
        return rows[:0] if self.given is None else rows[np.isin(self.given[rows], splits)]

    def undecided(self) -> np.ndarray:
        return np.full(self.units.max() + 1, UNDECIDED, np.int8)

    def at_random(self, domain: str, rows: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = partial(shuffled, seed=self.seed, domain=self.catalog.domains.index(domain))
        return divide(rows, self.units, sides, order, self.choose)

    def usable(self, domain: str) -> np.ndarray:
        """Of a source. Nothing learns from a test split, or is selected on one."""
        rows = self.catalog.rows[domain]
        return rows if self.given is None else self.named(rows, "train", "val", "")

    def source(self, domain: str, rows: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(validation := self.named(rows, "val")):
            return self.named(rows, "train", ""), validation
        return self.at_random(domain, rows, sides)

    def target(self, domain: str, cast: Cast) -> tuple[np.ndarray, np.ndarray]:
        """What is tested, and what the oracle rule selects on."""
        rows = self.catalog.rows[domain]
        test = self.named(rows, "test")
        if cast.whole_target:
            return test if cast.official and len(test) else rows, rows[:0]
        return (test, self.named(rows, "val")) if len(test) else self.at_random(domain, rows, self.undecided())


def _assemble(
    sources: dict[str, tuple[np.ndarray, np.ndarray]], targets: dict[str, tuple[np.ndarray, np.ndarray]]
) -> Fold:
    scored = {(name, "out"): validation for name, (_, validation) in sources.items()}
    for name, (test, oracle) in targets.items():
        scored[name, "in"] = test
        if len(oracle):
            scored[name, "out"] = oracle
    return Fold({name: training for name, (training, _) in sources.items()}, scored)


def separated(catalog: Catalog, fold: Fold, cast: Cast) -> Fold:
    """The fold under the rule against leakage. Training keeps its images; each later purpose gives way."""
    learnt = Used(catalog, fold.training.values())
    sources = {name: (rows, learnt.without(fold.scored[name, "out"])) for name, rows in fold.training.items()}
    seen = [rows for parts in sources.values() for rows in parts]
    targets = {}
    for name in cast.targets:
        rivals = [catalog.rows[other] for other in cast.targets if other != name and cast.pair]
        test = Used(catalog, [*seen, *rivals]).without(fold.scored[name, "in"])
        targets[name] = test, Used(catalog, [*seen, test]).without(fold.scored.get((name, "out"), test[:0]))
    return _assemble(sources, targets)


def published_fold(catalog: Catalog, given: np.ndarray | None, cast: Cast) -> Fold:
    """As the protocol has it, whatever leaks."""
    divider = Divider(catalog, given, cast.seed, catalog.groups, first_groups)
    sources = {name: divider.source(name, divider.usable(name), divider.undecided()) for name in cast.sources}
    targets = {}
    for name in cast.targets:
        rows = catalog.rows[name]
        listed = len(divider.named(rows, "val")) and not len(divider.named(rows, "test")) and not cast.whole_target
        targets[name] = divider.source(name, rows, divider.undecided()) if listed else divider.target(name, cast)
    fold = _assemble(sources, targets)
    return replace(fold, leaked=fold.size - separated(catalog, fold, cast).size)


def own_fold(catalog: Catalog, given: np.ndarray | None, cast: Cast) -> Fold:
    """For the user's data. Without groups, copies, given splits or rare classes, it is the published one."""
    units = np.where(catalog.grouped, catalog.groups, len(catalog.table) + catalog.pictures)
    divider = Divider(catalog, given, cast.seed, units, nearest_groups)
    pools = {name: divider.usable(name) for name in cast.sources}
    offered = sum(map(len, pools.values()))
    targets = {name: divider.target(name, cast) for name in cast.targets}
    for test, _ in targets.values():
        given_up = groups_for_target(catalog, test, list(pools.values()), cast.seed)
        pools = {name: rows[~np.isin(catalog.groups[rows], given_up)] for name, rows in pools.items()}
    fold = separated(catalog, _assemble(_divide_sources(divider, pools), targets), cast)
    offered += sum(len(rows) for parts in targets.values() for rows in parts)
    return replace(fold, set_aside=offered - fold.size)


def _divide_sources(divider: Divider, pools: dict[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """A unit that spans sources takes one side in all of them, and each class keeps an image to train on."""
    labels, units, pinned = divider.catalog.labels, divider.units, divider.undecided()
    fewest_first = sorted(pools, key=lambda name: len(np.unique(units[pools[name]])))
    while True:
        sides = pinned.copy()
        parts = {name: divider.source(name, pools[name], sides) for name in fewest_first}
        training, validation = (np.concatenate(rows) for rows in zip(*parts.values(), strict=True))
        movable = validation[(sides[units[validation]] != UNDECIDED) & (pinned[units[validation]] != IN)]
        untrained = movable[~np.isin(labels[movable], labels[training])]
        if not len(untrained):
            return {name: parts[name] for name in pools}
        pinned[units[untrained[np.unique(labels[untrained], return_index=True)[1]]]] = IN
