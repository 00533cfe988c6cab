"""Each domain's two parts: "in" to train on (or, for a target, to report) and "out" to validate on."""

from pathlib import Path

import numpy as np

from dgbench.datasets.catalog import Catalog
from dgbench.errors import require, some
from dgbench.hashing import seed_hash

Split = dict[tuple[str, str], np.ndarray]  # (domain, "in" or "out") -> positions in the catalog


def shuffled(size: int, seed: int, domain: int) -> np.ndarray:
    return np.random.RandomState(seed_hash(seed, domain)).permutation(size)


def random_split(catalog: Catalog, seed: int) -> Split:
    """DomainBed's split. With groups, whole groups are shuffled and held out until they make up a fifth."""
    split = {}
    sides: dict[str | int, bool] = {}  # a group that spans domains stays on the side that it took first
    all_groups = catalog.table.group.to_numpy()
    for number, (domain, rows) in enumerate(catalog.rows.items()):
        members: dict[str | int, list[int]] = {}
        for row, group in zip(rows.tolist(), all_groups[rows], strict=True):
            members.setdefault(group or row, []).append(row)
        keys = list(members)
        wanted = int(0.2 * len(rows)) - sum(len(members[key]) for key in keys if sides.get(key))
        parts: dict[bool, list[int]] = {True: [], False: []}
        for position, index in enumerate(shuffled(len(keys), seed, number)):
            key = keys[index]
            if key not in sides:
                last_to_train_on = position == len(keys) - 1 and not parts[False]
                sides[key] = wanted > 0 and not last_to_train_on
                wanted -= len(members[key]) * sides[key]
            parts[sides[key]] += members[key]
        split[domain, "out"], split[domain, "in"] = np.array(parts[True], int), np.array(parts[False], int)
    return split


def official_split(catalog: Catalog, lists: Path | None) -> Split:
    """The split that came with the data: train and val folders, or lists named <domain>_{train,crossval}_kfold.txt."""
    table, split = catalog.table, {}
    if {"in", "out"} <= set(table.part):
        return {
            (name, part): rows[table.part.iloc[rows] == part]
            for name, rows in catalog.rows.items()
            for part in ("in", "out")
        }
    require(
        lists and lists.is_dir(),
        f"no official split of {catalog.name} was found; set dataset.lists to its folder, or give split=random",
    )
    assert lists is not None
    for domain, rows in catalog.rows.items():
        position = {Path(table.path.iloc[row]).parts[-2:]: row for row in rows}
        for part, name in (("in", "train"), ("out", "crossval")):
            file = lists / f"{domain}_{name}_kfold.txt"
            lines = file.read_text("utf-8-sig").splitlines()
            listed = [Path(line.rsplit(maxsplit=1)[0]).parts[-2:] for line in lines if line.strip()]
            absent = ["/".join(entry) for entry in listed if entry not in position]
            require(not absent, f"{file} lists images that are not there: {some(absent)}")
            split[domain, part] = np.array(sorted(position[entry] for entry in listed), int)
    return split
