"""What a reader must know about the data behind a table. Every format carries these lines."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dgbench.errors import some
from dgbench.reporting.sheet import Sheet
from dgbench.run import DATA_VERSION
from dgbench.store import Record

UNEVEN = 1.5  # the largest class over the smallest


def tested_images(record: Record, target: str) -> int:
    return record.sizes[record.column(target, "in")] if record.sizes else 0


def _chosen(sheet: Sheet) -> dict[str, list[tuple[Record, str]]]:
    """By column: each chosen run, with the target."""
    return {
        str(column): [
            (choice.record, column.target) for cells in sheet.cells.values() for choice in cells[index].choices.values()
        ]
        for index, column in enumerate(sheet.columns)
    }


def _total(sheet: Sheet, number: Callable[[Record, str], int]) -> int:
    """For one seed. Images that are set aside or leak are counted by run, so the most of any run stands for them."""
    found = [number(*runs[0]) for runs in _chosen(sheet).values() if runs]
    return sum(found) if number is tested_images else max(found)


def _by_column(sheet: Sheet, number: Callable[[Record, str], int]) -> str:
    """Empty if it is 0 everywhere."""
    spans = []
    for name, runs in _chosen(sheet).items():
        if any(found := [number(record, target) for record, target in runs]):
            spans.append(
                f"{min(found):,} to {max(found):,} for {name}"
                if min(found) < max(found)
                else f"{found[0]:,} for {name}"
            )
    return f"{_total(sheet, number):,} in all" if sheet.many and spans else some(spans, 8)


def _untrained(sheet: Sheet) -> list[str]:
    lines = {}
    for name, runs in _chosen(sheet).items():
        for record, target in runs:
            counts = (
                dict(zip(record.run.classes, record.class_counts[record.column(target, "in")], strict=True))
                if record.untrained
                else {}
            )
            if missing := [label for label in record.untrained if counts[label]]:
                best = 100 * (1 - sum(counts[label] for label in missing) / sum(counts.values()))
                lines[name] = f"{some(missing)} for {name}, whose best possible score is {best:.1f}"
    return [f"Classes that no source trains on: {some(lines.values(), 2 if sheet.many else 8)}."] if lines else []


def _superseded(sheet: Sheet) -> list[str]:
    revised = {row.settings.get("dataset.digest") for row in sheet.rows if DATA_VERSION in row.settings}
    old = [
        row.label
        for row in sheet.rows
        if DATA_VERSION not in row.settings and row.settings.get("dataset.digest") in revised
    ]
    return (
        [f"Not to be trusted, as an earlier release let this data leak or misread it: {some(old, 8)}."] if old else []
    )


@lru_cache(maxsize=1)
def has_uneven_classes(sheet: Sheet) -> bool:
    """For the user's own data; a benchmark's table stays as it is published."""
    runs = {record for runs in _chosen(sheet).values() for record, _ in runs if record.class_counts}
    totals = (np.sum(record.class_counts, 0) for record in runs)
    return sheet.own_data and any(total.max() >= UNEVEN * total[total > 0].min() for total in totals)


@lru_cache(maxsize=1)
def data_notes(sheet: Sheet) -> list[str]:
    counts = {
        "Test images": tested_images if sheet.own_data else lambda record, target: 0,
        "Images set aside, so that training, selection and test share no group and no picture": lambda record, _: (
            record.set_aside
        ),
        "Leakage: images that the published split keeps, though another part has the same picture": lambda record, _: (
            record.leaked
        ),
    }
    lines = [f"{name}: {spans}." for name, number in counts.items() if (spans := _by_column(sheet, number))]
    runs = (record.run for row in sheet.rows for record in row.records if record.finished)
    warnings = dict.fromkeys(line for run in runs for line in run.request.warnings)
    return [*_superseded(sheet), *lines, *_untrained(sheet), *([f"Data: {'; '.join(warnings)}."] if warnings else [])]
