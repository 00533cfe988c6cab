"""Which images a run learns from, is selected on and is tested on."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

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
    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    seed: int
    official: bool = False
    whole_target: bool = False
    pair: bool = False  # each target's score selects a model for the other
    final: bool = False  # nothing is chosen, so the sources hold nothing out


Halves = dict[str, tuple[np.ndarray, np.ndarray]]  # by domain: its "in" and "out" rows


@dataclass(frozen=True)
class Fold:
    training: dict[str, np.ndarray]  # by source
    validation: dict[str, np.ndarray]  # by source or validation site
    tested: Halves  # by target or test site: what is tested, and what the oracle rule selects on
    set_aside: int = 0  # images that the rule against leakage took out
    leaked: int = 0  # images that it would take out, and that a published split keeps

    def __post_init__(self) -> None:
        for name in [name for name, rows in self.validation.items() if not len(rows)]:
            del self.validation[name]

    @cached_property
    def scored(self) -> Parts:
        """The validation parts come first. No rule reads the training parts."""
        scored = {(name, "out"): rows for name, rows in self.validation.items()}
        for name, (test, oracle) in self.tested.items():
            scored |= {(name, "in"): test, (name, "out"): oracle} if len(oracle) else {(name, "in"): test}
        return scored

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

    def locked(self, cast: Cast) -> Halves:
        """The test sites, whole unless they came with a test split."""
        whole = {name: self.catalog.rows[name] for name in cast.test}
        return {
            name: (test if len(test := self.named(rows, "test")) else rows, rows[:0]) for name, rows in whole.items()
        }

    def undivided(self, pools: dict[str, np.ndarray], cast: Cast) -> Halves:
        """Sources that need no validation part. Beside validation sites, a given one still does not train."""
        if cast.final or self.given is None:
            return {name: (rows, rows[:0]) for name, rows in pools.items()}
        return {name: (self.named(rows, "train", ""), rows[:0]) for name, rows in pools.items()}


def _assemble(sources: Halves, sites: dict[str, np.ndarray], tested: Halves) -> Fold:
    validation = sites or {name: rows for name, (_, rows) in sources.items()}
    return Fold({name: training for name, (training, _) in sources.items()}, validation, tested)


def separated(catalog: Catalog, fold: Fold, cast: Cast) -> Fold:
    """The fold under the rule against leakage. Training keeps its images; each later purpose gives way."""
    learnt = Used(catalog, fold.training.values())
    validation = {name: learnt.without(rows) for name, rows in fold.validation.items()}
    seen, tested = Used(catalog, [*fold.training.values(), *validation.values()]), {}
    for name, (test, oracle) in fold.tested.items():
        rivals = [catalog.rows[other] for other in cast.targets if other != name] if cast.pair else []
        test = Used(catalog, rivals).without(seen.without(test))
        tested[name] = test, Used(catalog, [test]).without(seen.without(oracle))
    return Fold(fold.training, validation, tested)


def _watched(fold: Fold, cast: Cast) -> Fold:
    """A final model is scored on some of its training images, which shows only whether it diverged."""
    return replace(fold, validation={name: rows[::5] for name, rows in fold.training.items()}) if cast.final else fold


def published_fold(catalog: Catalog, given: np.ndarray | None, cast: Cast) -> Fold:
    """As the protocol has it, whatever leaks."""
    divider = Divider(catalog, given, cast.seed, catalog.groups, first_groups)
    pools = {name: divider.usable(name) for name in cast.sources}
    if cast.validation or cast.final:
        sources = divider.undivided(pools, cast)
    else:
        sources = {name: divider.source(name, rows, divider.undecided()) for name, rows in pools.items()}
    tested = {}
    for name in cast.targets:
        rows = catalog.rows[name]
        listed = len(divider.named(rows, "val")) and not len(divider.named(rows, "test")) and not cast.whole_target
        tested[name] = divider.source(name, rows, divider.undecided()) if listed else divider.target(name, cast)
    fold = _assemble(sources, {name: divider.usable(name) for name in cast.validation}, tested | divider.locked(cast))
    return _watched(replace(fold, leaked=fold.size - separated(catalog, fold, cast).size), cast)


def own_fold(catalog: Catalog, given: np.ndarray | None, cast: Cast) -> Fold:
    """For the user's data. Without groups, copies, given splits or rare classes, it is the published one."""
    divider = Divider(catalog, given, cast.seed, catalog.units, nearest_groups)
    pools, sites = ({name: divider.usable(name) for name in names} for names in (cast.sources, cast.validation))
    tested = {name: divider.target(name, cast) for name in cast.targets} | divider.locked(cast)
    offered = _assemble({name: (rows, rows[:0]) for name, rows in pools.items()}, sites, tested).size
    for test, _ in tested.values():
        pools, sites = _given_up(catalog, test, pools, cast.seed), _given_up(catalog, test, sites, cast.seed)
    for rows in sites.values():
        pools = _given_up(catalog, rows, pools, cast.seed)
    sources = divider.undivided(pools, cast) if sites or cast.final else _divide_sources(divider, pools)
    if sites:  # what a source's own validation split leaves unused is no leak
        offered -= sum(len(pools[name]) - len(rows) for name, (rows, _) in sources.items())
    fold = separated(catalog, _assemble(sources, sites, tested), cast)
    return _watched(replace(fold, set_aside=offered - fold.size), cast)


def _given_up(catalog: Catalog, tested: np.ndarray, pools: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """The pools without the groups that `tested` needs."""
    if not pools or not len(groups := groups_for_target(catalog, tested, list(pools.values()), seed)):
        return pools
    return {name: rows[~np.isin(catalog.groups[rows], groups)] for name, rows in pools.items()}


def _divide_sources(divider: Divider, pools: dict[str, np.ndarray]) -> Halves:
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
