"""What is wrong with a dataset, and what a reader of its results should know. These run before every training."""

import numpy as np
import pandas as pd

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.folds import Cast, Fold
from dgbench.errors import some
from dgbench.keys import Benchmark, DatasetConfig
from dgbench.progress import count


def faults(catalog: Catalog, config: DatasetConfig) -> list[str]:
    """Reasons to refuse the dataset."""
    found = []
    if len(catalog.damaged) and not config.skip_damaged:
        listing = "".join(f"\n  {path}: {fault}" for path, fault in catalog.damaged.itertuples(index=False))
        number = count(len(catalog.damaged), "file")
        found.append(f"{number} cannot be read; mend them, or leave them out with dataset.skip_damaged=true:{listing}")
    if config.benchmark and (differences := _differences(catalog, config.benchmark)):
        found.append(f"this copy is not {config.name}: {'; '.join(differences)}. To use it anyway, give dataset=folder")
    if len(catalog.classes) < 2:
        found.append(f"a dataset needs two classes or more; this one has {some(catalog.classes) or 'none'}")
    present = class_counts(catalog) > 0
    apart = present.columns[~present[present.sum(axis=1) > 1].any()]
    if len(apart) and len(catalog.domains) > 1:
        listing = "; ".join(f"{domain} ({some(present.index[present[domain]])})" for domain in apart)
        found.append(
            f"these domains share no class name with another: {listing}. Map them with 'dataset.rename={{old:new}}'"
        )
    return found


def _differences(catalog: Catalog, benchmark: Benchmark) -> list[str]:
    classes, sizes = benchmark.classes, {domain: len(rows) for domain, rows in catalog.rows.items()}
    known_version = any(size in (sizes, len(catalog.table)) for size in benchmark.versions.values())
    found = [f"{domain} is not one of its domains" for domain in sizes if domain not in (benchmark.domains or sizes)]
    if not benchmark.domains and not known_version:
        found.append(f"it has {len(catalog.table)} images instead of {some(benchmark.versions.values())}")
    for domain, images in benchmark.domains.items():
        if domain not in sizes:
            found.append(f"{domain} is missing")
        elif sizes[domain] != images and not known_version:
            found.append(f"{domain} has {sizes[domain]} images instead of {images}")
    if isinstance(classes, list) and (odd := set(classes) ^ set(catalog.classes)):
        found.append(f"its classes differ in {some(sorted(odd))}")
    if isinstance(classes, int) and classes != len(catalog.classes):
        found.append(f"it has {len(catalog.classes)} classes instead of {classes}")
    return found


def class_counts(catalog: Catalog) -> pd.DataFrame:
    counts = catalog.table.groupby(["label", "domain"]).size().unstack(fill_value=0)
    return counts.reindex(index=catalog.classes, columns=catalog.domains)


def _spread_over(keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each example, whether its key occurs in more than one place."""
    return pd.Series(places).groupby(keys).transform("nunique").to_numpy() > 1


def copies(catalog: Catalog) -> np.ndarray:
    """A mask of the examples whose picture occurs again, other than within one group."""
    return _spread_over(catalog.pictures, catalog.groups)


def shared_groups(catalog: Catalog) -> np.ndarray:
    """A mask of the examples whose group is in more than one domain."""
    return _spread_over(catalog.groups, catalog.table["rank"].to_numpy())


def fold_faults(catalog: Catalog, fold: Fold, cast: Cast) -> list[str]:
    """Reasons to refuse a run."""
    cause = ", once the groups and pictures that another part has are set aside" if fold.set_aside else ""
    found = [
        f"{name} ({count(len(catalog.rows[name]), 'image')}) leaves an empty {use} part{cause}"
        for use, names in (("training", cast.sources), ("validation", cast.validation))
        for name in names
        if not len(getattr(fold, use).get(name, ()))
    ]
    if not fold.validation and not cast.validation:
        found.append(
            f"each source ({some(cast.sources)}) leaves an empty validation part{cause}; "
            "one needs 5 images or more outside a test folder, in 2 groups or more"
        )
    other = "the sources or the other held-out domain have" if cast.pair else "the sources have"
    return found + [
        f"nothing of {name} is left to test on: each of its images is a copy of a picture, or in a group, "
        f"that {other}. `dgbench audit` lists them"
        for name in fold.tested
        if not len(fold.scored[name, "in"])
    ]


def warnings(catalog: Catalog) -> list[str]:
    """These lines are stored with each run, so they hold no full paths."""
    found = list(catalog.warnings)
    gaps = {domain: counts.index[counts == 0] for domain, counts in class_counts(catalog).items() if not counts.all()}
    if len(gaps) > 8:
        found.append(f"{len(gaps)} domains have no images of some class")
    else:
        found += [f"{domain} has no images of {some(classes)}" for domain, classes in gaps.items()]
    if len(catalog.damaged):
        found.append(f"{count(len(catalog.damaged), 'unreadable file')} left out")
    if truncated := int(catalog.table.truncated.sum()):
        found.append(f"{count(truncated, 'truncated file')} read as far as possible")
    if shallow := sorted(set(catalog.bits.values()) - {16}):
        found.append(f"16-bit files are read as {' or '.join(map(str, shallow))}-bit (dataset.bits)")
    if (mask := copies(catalog)).any():
        pictures = count(len(np.unique(catalog.pictures[mask])), "picture")
        found.append(f"{pictures} with copies, in {mask.sum():,} files ({some(catalog.table.domain[mask].unique())})")
    if (mask := shared_groups(catalog)).any():
        groups = count(len(np.unique(catalog.groups[mask])), "group")
        found.append(f"{groups} in more than one domain ({some(catalog.table.domain[mask].unique())})")
    return found
