"""The rule against leakage: what a model learns from, is selected on and is tested on share no group and no picture."""

from collections.abc import Iterable

import numpy as np

from dgbench.datasets.catalog import Catalog


class Used:
    """The groups and pictures of the examples that already have a purpose."""

    def __init__(self, catalog: Catalog, parts: Iterable[np.ndarray]) -> None:
        self.catalog = catalog
        self.groups, self.pictures = np.zeros((2, len(catalog.table)), bool)
        for rows in parts:
            self.groups[catalog.groups[rows]] = self.pictures[catalog.pictures[rows]] = True

    def without(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are free for another purpose."""
        return rows[~(self.groups[self.catalog.groups[rows]] | self.pictures[self.catalog.pictures[rows]])]


def groups_for_target(catalog: Catalog, tested: np.ndarray, sources: list[np.ndarray], seed: int) -> np.ndarray:
    """The groups that the sources give up, so that half of a target can be tested. Usually there are none.

    The sources keep an image of each class, and two groups each. No label or pixel of the target counts.
    """
    groups, pool = catalog.groups, np.concatenate(sources)
    shared = np.isin(groups[tested], groups[pool])
    lacking = len(tested) // 2 - (~shared).sum()
    if lacking <= 0:
        return np.array([], int)
    candidates, sizes = np.unique(groups[tested[shared]], return_counts=True)
    order = np.random.default_rng(seed).permutation(len(candidates))
    given = np.zeros(len(groups), bool)
    given[candidates[order][sizes[order].cumsum() - sizes[order] < lacking]] = True
    labels = catalog.labels[pool]
    lost = np.setdiff1d(labels, labels[~given[groups[pool]]])
    for rows, needed in [*((pool[labels == label], 1) for label in lost), *((rows, 2) for rows in sources)]:
        own = np.unique(groups[rows])
        short = needed - (~given[own]).sum()
        given[own[given[own]][: max(short, 0)]] = False
    return np.flatnonzero(given)
