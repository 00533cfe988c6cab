"""Each site's score, with an interval for the luck of which groups were tested."""

import math
import warnings

import numpy as np

from dgbench.metrics import METRICS, Outcome
from dgbench.reporting.cells import outcome, percent
from dgbench.reporting.layout import EMPTY, Table, identity
from dgbench.reporting.sheet import Sheet

WORST = 5  # of many sites, for each row


def group_interval(found: Outcome, metric: str) -> tuple[float, float]:
    """A 95% percentile bootstrap that draws whole groups. Resamples that leave the metric undefined are dropped."""
    from scipy.stats import bootstrap  # slow to import

    assert found.groups is not None
    _, group, sizes = np.unique(found.groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return math.nan, math.nan
    hits, images = np.bincount(group, found.true == found.predicted), np.arange(len(group))

    def accuracy(drawn: np.ndarray, axis: int) -> np.ndarray:
        return 100 * hits[drawn].sum(axis) / sizes[drawn].sum(axis)

    def other(drawn: np.ndarray) -> float:
        return METRICS[metric].percent(found.of(images.repeat(np.bincount(drawn, minlength=len(sizes))[group])))

    quick = metric == "accuracy"
    with warnings.catch_warnings(action="ignore"):  # of NaN, and of scores that never vary
        result = bootstrap(
            [np.arange(len(sizes))],
            accuracy if quick else other,
            n_resamples=2000 if quick else 200,
            batch=100,
            method="percentile",
            random_state=0,
        )
        low, high = np.nanpercentile(result.bootstrap_distribution, [2.5, 97.5])
    return (float(low), float(high)) if low < high else (math.nan, math.nan)  # a perfect score is not a certain one


def sites(sheet: Sheet) -> Table:
    caption = (
        f"{sheet.measure} (%) of the lowest seed's model; at a test site, of its first fold's. "
        "The interval resamples groups, and an image without a group is its own."
    )
    header = ["Algorithm", "Site", "Images", "Groups", sheet.measure, "95% interval"]
    table = Table(f"Sites: {sheet.title}", caption, header, labels=2)
    for row, cells in sheet.cells.items():
        listed = set(sheet.worst(row, WORST))
        for index, (column, cell) in enumerate(zip(sheet.columns, cells, strict=True)):
            if not cell.choices:
                continue
            seed, choice = min(cell.choices.items())
            found, score = outcome(choice, column.target), percent(choice, column.target, sheet.metric)
            images = groups = low = high = math.nan
            if found and found.groups is not None:
                images, groups = len(found.groups), len(np.unique(found.groups))
                low, high = group_interval(found, sheet.metric)
            numbers = {"images": images, "groups": groups, "score": score, "low": low, "high": high}
            table.data.append(identity(sheet, row) | {"target": column.target, "seed": seed} | numbers)
            if not sheet.many or index in listed or column.locked:
                texts = f"{images:,}", f"{groups:,}", f"{score:.1f}", f"[{low:.1f}, {high:.1f}]"
                table.body.append([row.label, str(column), *(EMPTY if "nan" in text else text for text in texts)])
    if sheet.many:
        table.notes.append(f"These are each row's {WORST} worst sites. The CSV has them all.")
    if any(math.isnan(entry["low"]) for entry in table.data):
        table.notes.append("An interval needs groups whose scores differ, and a run that stored its groups.")
    return table
