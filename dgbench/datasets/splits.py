"""Dividing one domain into "in", to train on (or, for a target, to report), and "out", to validate on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from dgbench.datasets.catalog import Catalog
from dgbench.errors import require, some
from dgbench.hashing import seed_hash

UNDECIDED, IN, OUT = -1, 0, 1
EXACT_BELOW = 2000  # images; all but this many of a large validation part are simply the first groups that fit
# Takes the sizes of the groups, in shuffled order, and the number of images wanted. Gives the positions to hold out.
Chooser = Callable[[np.ndarray, int], np.ndarray]


def shuffled(size: int, seed: int, domain: int) -> np.ndarray:
    return np.random.RandomState(seed_hash(seed, domain)).permutation(size)


def first_groups(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """As many as it takes. With groups of one image, this is DomainBed's split."""
    return np.flatnonzero(sizes.cumsum() - sizes < wanted)


def nearest_groups(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """Those whose total is nearest to `wanted`, by subset sums that prefer early groups."""
    first = first_groups(sizes, wanted)
    if wanted <= 0 or sizes[first].sum() == wanted:
        return first
    taken, others = [], []
    for position, size in enumerate(sizes.tolist()):
        if size <= wanted - EXACT_BELOW:
            taken.append(position)
            wanted -= size
        elif size <= 2 * wanted:
            others.append((position, size))
    reached = np.arange(2 * wanted + 1) == 0
    last = np.zeros(len(reached), int)  # for each total, the group that first completed it
    useless = set()
    for position, size in others:
        if size not in useless and size < len(reached) and not reached[wanted]:
            new = np.flatnonzero(reached[:-size] & ~reached[size:]) + size
            reached[new], last[new] = True, position
            if not len(new):
                useless.add(size)
    totals = np.flatnonzero(reached)
    total = totals[np.abs(totals - wanted).argmin()]
    while total:
        taken.append(last[total])
        total -= sizes[last[total]]
    return np.array(taken, int)


def divide(
    rows: np.ndarray, units: np.ndarray, sides: np.ndarray, order: Callable[[int], np.ndarray], choose: Chooser
) -> tuple[np.ndarray, np.ndarray]:
    """The "in" and "out" rows, with a fifth out. Rows of one unit stay together.

    `sides` holds each unit's side. Those already there are kept, and the others are filled in.
    """
    codes, names = pd.factorize(units[rows])
    permutation = order(len(names))
    names, sizes = names[permutation], np.bincount(codes, minlength=len(names))[permutation]
    free = np.flatnonzero(sides[names] == UNDECIDED)
    wanted = int(0.2 * len(rows))
    out = free[choose(sizes[free], wanted - sizes[sides[names] == OUT].sum())]
    if wanted and len(free) and not len(out) and OUT not in sides[names]:
        out = free[[sizes[free].argmin()]]
    if len(out) == len(free) and IN not in sides[names]:  # something must be left to train on
        out = out[:-1]
    sides[names[free]] = IN
    sides[names[out]] = OUT
    rows = rows[permutation.argsort()[codes].argsort(kind="stable")]
    return rows[sides[units[rows]] == IN], rows[sides[units[rows]] == OUT]


def listed_splits(catalog: Catalog, lists: Path) -> dict[str, str]:
    """By path: train or val, from lists named <domain>_{train,crossval}_kfold.txt."""
    found: dict[str, str] = {}
    for domain, rows in catalog.rows.items():
        paths = {Path(path).parts[-2:]: path for path in catalog.table.path.iloc[rows]}
        for split, name in (("train", "train"), ("val", "crossval")):
            file = lists / f"{domain}_{name}_kfold.txt"
            lines = file.read_text("utf-8-sig").splitlines()
            listed = [Path(line.rsplit(maxsplit=1)[0]).parts[-2:] for line in lines if line.strip()]
            absent = ["/".join(entry) for entry in listed if entry not in paths]
            require(not absent, f"{file} lists images that are not there: {some(absent)}")
            found |= {paths[entry]: split for entry in listed}
    return found
