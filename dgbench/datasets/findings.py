"""The checks that decide whether a result on a dataset can be right. They run before every training."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.splits import Split
from dgbench.errors import some
from dgbench.progress import count


def faults(catalog: Catalog, config: dict[str, Any]) -> list[str]:
    """Reasons to refuse the dataset."""
    found = []
    if len(catalog.damaged) and not config["skip_damaged"]:
        listing = "".join(f"\n  {path}: {fault}" for path, fault in catalog.damaged.itertuples(index=False))
        number = count(len(catalog.damaged), "file")
        found.append(f"{number} cannot be read; mend them, or leave them out with dataset.skip_damaged=true:{listing}")
    if config.get("benchmark") and (differences := _differences(catalog, config["benchmark"])):
        found.append(
            f"this copy is not {catalog.name}: {'; '.join(differences)}. To use it anyway, give dataset=folder"
        )
    if len(catalog.classes) < 2:
        found.append(f"a dataset needs two classes or more; this one has {some(catalog.classes) or 'none'}")
    present = class_counts(catalog) > 0
    apart = [domain for domain in catalog.domains if (present[present[domain]].sum(axis=1) == 1).all()]
    if apart and len(catalog.domains) > 1:
        listing = "; ".join(f"{domain} ({some(present.index[present[domain]])})" for domain in apart)
        found.append(
            f"these domains share no class name with another: {listing}. Map them with 'dataset.rename={{old:new}}'"
        )
    return found


def _differences(catalog: Catalog, benchmark: dict[str, Any]) -> list[str]:
    expected, classes = benchmark["domains"], benchmark["classes"]
    found = [f"{domain} is not one of its domains" for domain in catalog.domains if domain not in expected]
    for domain, images in expected.items():
        if domain not in catalog.domains:
            found.append(f"{domain} is missing")
        elif len(catalog.rows[domain]) != images:
            found.append(f"{domain} has {len(catalog.rows[domain])} images instead of {images}")
    if isinstance(classes, list) and (odd := set(classes) ^ set(catalog.classes)):
        found.append(f"its classes differ in {some(sorted(odd))}")
    if isinstance(classes, int) and classes != len(catalog.classes):
        found.append(f"it has {len(catalog.classes)} classes instead of {classes}")
    return found


def class_counts(catalog: Catalog) -> pd.DataFrame:
    counts = catalog.table.groupby(["label", "domain"]).size().unstack(fill_value=0)
    return counts.reindex(index=catalog.classes, columns=catalog.domains)


def across_domains(catalog: Catalog, column: str) -> pd.DataFrame:
    """The examples whose content, or group, occurs in more than one domain."""
    table = catalog.table[catalog.table[column] != ""]
    return table[table.groupby(column).domain.transform("nunique") > 1]


def across_split(catalog: Catalog, split: Split) -> pd.DataFrame:
    """The examples whose content occurs in both parts of a domain's split."""
    table, found = catalog.table, []
    for domain, rows in catalog.rows.items():
        inside, outside = (set(table.content.iloc[split[domain, part]]) for part in ("in", "out"))
        found.append(table.iloc[rows][table.content.iloc[rows].isin(inside & outside)])
    return pd.concat(found)


def split_faults(catalog: Catalog, split: Split, sources: Iterable[str]) -> list[str]:
    return [
        f"{name} ({count(len(catalog.rows[name]), 'image')}) leaves an empty {use} part; "
        "a source needs 5 images or more, in 2 groups or more"
        for name in sources
        for part, use in (("out", "validation"), ("in", "training"))
        if not len(split[name, part])
    ]


def warnings(catalog: Catalog) -> list[str]:
    """What a reader of the results should know. These lines are stored with each run, so they hold no paths."""
    found = []
    for domain, counts in class_counts(catalog).items():
        if (counts == 0).any():
            found.append(f"{domain} has no images of {some(counts.index[counts == 0])}")
    if len(catalog.damaged):
        found.append(f"{count(len(catalog.damaged), 'unreadable file')} left out")
    for column, noun in (("content", "image"), ("group", "group")):
        if len(leaks := across_domains(catalog, column)):
            number = count(leaks[column].nunique(), noun)
            found.append(f"leakage: {number} in more than one domain ({some(leaks.domain.unique())})")
    return found
