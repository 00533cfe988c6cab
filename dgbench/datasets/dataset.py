"""A dataset opened for training: its checked catalog, and its folds."""

from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np

from dgbench.datasets import findings
from dgbench.datasets.catalog import Catalog, find_path, open_catalog
from dgbench.datasets.folds import Cast, Fold, own_fold, published_fold
from dgbench.datasets.images import is_long
from dgbench.datasets.splits import listed_splits
from dgbench.errors import UserError, require
from dgbench.keys import Request, Training
from dgbench.places import cache_dir, data_dir
from dgbench.run import Run


class Dataset:
    def __init__(self, request: Request, catalog: Catalog | None = None) -> None:
        self.config, self.data_dir, self.cache_dir = request.dataset, data_dir(request), cache_dir(request)
        if catalog is None:
            catalog = open_catalog(self.config, self.data_dir, self.cache_dir)
            faults = findings.faults(catalog, self.config)
            require(not faults, "\n".join(faults))
        self.whole, self.catalog = catalog, catalog.thinned(self.config.every)
        self.fold = lru_cache(maxsize=64)(self._fold)
        self.fold_is_revised, self.fold_faults = cache(self._fold_is_revised), cache(self._fold_faults)
        self.only_at = cache(self._only_at)

    def _only_at(self, domains: tuple[str, ...]) -> list[str]:
        """The classes that no other domain has."""
        table = self.catalog.table
        there = table.domain.isin(domains)
        return sorted(set(table.label[there]) - set(table.label[~there])) if domains else []

    def _fold(self, cast: Cast) -> Fold:
        make = own_fold if self.config.own else published_fold
        return make(self.catalog, self.given_splits(cast.official), cast)

    def _fold_faults(self, cast: Cast) -> list[str]:
        return findings.fold_faults(self.catalog, self.fold(cast), cast)

    @cached_property
    def warnings(self) -> list[str]:
        return findings.warnings(self.catalog) if self.catalog.present else []

    def is_revised(self, official: bool) -> bool:
        """Whether format 1 leaked or misread this data, or did not honour its splits."""
        return self.config.own and (official or self.has_splits or self._was_mishandled)

    @cached_property
    def _was_mishandled(self) -> bool:
        catalog = self.catalog
        return bool((findings.copies(catalog) | findings.shared_groups(catalog) | catalog.table.inverted).any())

    def _fold_is_revised(self, cast: Cast) -> bool:
        """Whether, short of that, format 1 split it otherwise for this cast."""
        if not self.config.own or cast.validation or cast.test or cast.final or self.is_revised(cast.official):
            return False
        return not self.fold(cast).same_parts(published_fold(self.catalog, None, cast))

    @cached_property
    def has_long_frames(self) -> bool:
        return bool(is_long(self.catalog.table[["height", "width"]].to_numpy()).any())

    def given_splits(self, official: bool) -> np.ndarray | None:
        """Each image's train, val or test, where these count. A benchmark's count only for split=official."""
        if official:
            return self._official
        return self._official if self.config.own and self.has_splits else None

    @cached_property
    def has_splits(self) -> bool:
        return bool((self.whole.table.split != "").any())

    @cached_property
    def _official(self) -> np.ndarray:
        table = self.catalog.table
        if self.has_splits:
            return table.split.to_numpy(str)
        return table.path.map(listed_splits(self.whole, self._lists())).fillna("unlisted").to_numpy(str)

    def _lists(self) -> Path:
        path = find_path(self.config, self.data_dir)
        usual = [path.parent / "splits", self.data_dir / f"{self.config.name}_splits"] if path else []
        for place in [Path(self.config.lists)] if self.config.lists else usual:
            if place.is_dir():
                return place
        raise UserError(
            f"no official split of {self.catalog.name} was found; set dataset.lists to its folder, or give split=random"
        )


def cast_of(run: Run, training: Training | None = None) -> Cast:
    """`training` stands in for the run's own, while that is not yet resolved."""
    training = training or run.training
    return Cast(
        sources=tuple(run.sources),
        targets=tuple(run.targets),
        validation=tuple(run.validation_sites),
        test=tuple(run.test_sites),
        seed=run.seed,
        official=training.split == "official",
        whole_target=training.whole_target,
        pair=run.is_pair,
        final=training.final_step is not None,
    )


_last: dict[tuple[str, str], Dataset] = {}


def remember(dataset: Dataset) -> Dataset:
    _last.clear()
    _last[dataset.catalog.digest, str([dataset.config, dataset.cache_dir])] = dataset
    return dataset


def dataset_of(run: Run) -> Dataset:
    """The run's data. Consecutive runs share one opening of it."""
    key = run.data_digest, str([run.request.dataset, cache_dir(run.request)])
    dataset = _last.get(key) or remember(Dataset(run.request))
    require(
        dataset.catalog.digest == run.data_digest,
        f"the files of {run.dataset} have changed since this run was planned",
    )
    return dataset
