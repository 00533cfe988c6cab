"""The tables of accuracy on held-out domains: per dataset, and across datasets."""

import math
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from dgbench.hashing import key_of
from dgbench.reporting import published
from dgbench.reporting.cells import Cell, Column, Sheet, confusion
from dgbench.reporting.compare import comparisons
from dgbench.reporting.data_notes import data_notes, has_uneven_classes, tested_images
from dgbench.reporting.layout import EMPTY, Table, identity, shown, summarise
from dgbench.reporting.metrics import METRICS
from dgbench.reporting.notes import budget, notes
from dgbench.reporting.rows import Row, text
from dgbench.reporting.verdicts import SCOPE, interval, verdict
from dgbench.selection import Choice

# Unless the user gave them, these may follow from the dataset. A row across datasets agrees in all else.
BY_DATASET = ("freeze_bn", "dropout", "eval_every", "split.digest", "augment.ordinary.whole_frame")
FOLLOWUPS = {
    "adapt": (
        "Adaptation (uses the target's unlabelled images)",
        ["Setting", "Method", "OCR"],
        "The last column is the paired difference that the OCR term makes.",
    ),
    "attack": (
        "Robustness",
        ["Attack", "Strength"],
        "Strength is in pixel levels of 255. The last column is the paired difference from ERM.",
    ),
}


def marks(cells: list[Cell]) -> str:
    kinds = {
        "†": lambda cell: cell.lost,
        "‡": lambda cell: cell.near_chance,
        "§": lambda cell: cell.first_step,
        "*": lambda cell: cell.unfinished,
    }
    return "".join(mark for mark, applies in kinds.items() if any(map(applies, cells)))


def _labels(row: Row) -> list[str]:
    settings = row.settings
    if row.followup == "adapt":
        return [
            row.label,
            settings.get("adapt.setting", ""),
            settings["adapt"],
            text(settings.get("adapt.ocr") or EMPTY),
        ]
    return [row.label, settings["attack"], text(settings.get("attack.epsilon"))] if row.followup else [row.label]


def _facts(sheet: Sheet, cells: dict[Column, Cell], seeds: list[int]) -> dict[str, Any]:
    """The columns of CSV that stand for a table's marks and notes. Counts of images are means over the seeds."""
    chosen = [[(cell.choices[seed], column.target) for column, cell in cells.items()] for seed in seeds]

    def per_seed(number: Callable[[Choice, str], float]) -> float:
        return fmean(sum(number(*pair) for pair in pairs) for pairs in chosen) if chosen else math.nan

    facts = {
        "draws": min((count for cell in cells.values() for count in cell.draws.values()), default=0),
        "lost_seeds": len(set().union(*(cell.lost for cell in cells.values()))),
        "near_chance": any(cell.near_chance for cell in cells.values()),
        "unfinished": sum(cell.unfinished for cell in cells.values()),
        "step_0": any(cell.first_step for cell in cells.values()),
        "test_images": per_seed(lambda choice, target: tested_images(choice.record, target) or math.nan),
        "set_aside": per_seed(lambda choice, target: choice.record.set_aside),
    }
    if has_uneven_classes(sheet):
        facts["balanced_accuracy"] = per_seed(
            lambda *pair: METRICS["balanced_accuracy"].percent(confusion(*pair))
        ) / len(cells)
    return facts


def per_dataset(sheet: Sheet, ddof: int, with_published: bool = False) -> Table:
    heading, labels, remark = FOLLOWUPS.get(sheet.followup or "", ("", [], ""))
    header = ["Algorithm", *labels, *map(str, sheet.columns), "Average"]
    if sheet.followup:
        header.append("Difference (95% interval)")
    caption = f"Accuracy (%) on the held-out domain, mean ± standard error over seeds; {budget(sheet)}. {remark}"
    table = Table(f"{heading}: {sheet.title}" if heading else sheet.title, caption.strip(), header, 1 + len(labels))
    table.notes = [*notes(sheet), SCOPE] if sheet.followup else notes(sheet)
    ranked, differences = defaultdict(list), comparisons(sheet) if sheet.followup else {}
    for number, (row, cells) in enumerate(sheet.cells.items()):
        line = _labels(row)
        entries = [(column, cell.accuracy, {column: cell}) for column, cell in zip(sheet.columns, cells, strict=True)]
        average = Column("", "average"), sheet.averages[row], dict(zip(sheet.columns, cells, strict=True))
        for (sources, target), values, behind in [*entries, average]:
            summary, mark = summarise(values.values(), ddof), marks(list(behind.values()))
            if values and "†" not in mark and not sheet.followup:
                ranked[len(line)].append((summary["mean"], number))
            line.append(f"{shown(summary)} {mark}".strip())
            place = {"sources": sources, "target": target}
            table.data.append(identity(sheet, row) | place | summary | _facts(sheet, behind, list(values)))
        if sheet.followup:
            result = differences.get(row)
            line.append(f"{interval(result)} {verdict(result, brief=True)}" if result else "")
            table.data[-1] |= {
                name: getattr(result, name, None) for name in ("difference", "low", "high", "p_holm", "verdict")
            }
        table.body.append(line)
    table.bold = {
        (row, column)
        for column, means in ranked.items()
        for mean, row in means
        if mean == max(means)[0] and len(means) > 1
    }
    if with_published and not sheet.followup and not sheet.columns[0].sources:
        _add_published(table, sheet)
    return table


def _add_published(table: Table, sheet: Sheet) -> None:
    rows = published.published_rows(sheet.names["dataset"])
    targets = [column.target for column in sheet.columns] + ["average" if sheet.complete else ""]
    names = sheet.names | {
        "backbone": "resnet50",
        "protocol": "domainbed",
        "origin": "published",
        "selection": "source",
    }
    for algorithm, values in rows.items():
        table.body.append([f"{algorithm} (published)", *(str(values.get(target, EMPTY)) for target in targets)])
        table.data += [
            names | {"algorithm": algorithm, "variant": "published", "target": target, "mean": values[target]}
            for target in targets
            if target in values
        ]
    if rows:
        table.notes.append(published.NOTE)


def across_datasets(sheets: list[Sheet], ddof: int) -> list[Table]:
    """A table for each backbone, protocol and rule that has several datasets, of rows with equal settings."""
    groups = defaultdict(list)
    for sheet in (sheet for sheet in sheets if sheet.complete):
        groups[sheet.title.removeprefix(f"{sheet.names['dataset']}, ")].append(sheet)
    return [_across(title, group, ddof) for title, group in groups.items() if len(group) > 1]


def _across(title: str, sheets: list[Sheet], ddof: int) -> Table:
    datasets = [sheet.names["dataset"] for sheet in sheets]
    budgets = "; ".join(dict.fromkeys(budget(sheet) for sheet in sheets))
    caption = f"Accuracy (%) averaged over held-out domains, mean ± standard error over seeds; {budgets}."
    table = Table(f"Across datasets: {title}", caption, ["Algorithm", *datasets, "Average"])
    lines: dict[tuple, dict[Sheet, Row]] = defaultdict(dict)
    for sheet in sheets:
        for row in sheet.rows:
            by_dataset = set(BY_DATASET) - set(row.records[0].run.request.given)
            key = (key_of({name: value for name, value in row.without(["dataset"]).items() if name not in by_dataset}),)
            lines[key if sheet not in lines[key] else (*key, row.variant)][sheet] = row
    for rows in lines.values():
        first_sheet, first = max(rows.items(), key=lambda item: len(item[1].variant))
        averages = [sheet.averages[rows[sheet]] if sheet in rows else {} for sheet in sheets]
        overall = {
            seed: float(np.mean([values[seed] for values in averages]))
            for seed in averages[0]
            if all(seed in values for values in averages)
        }
        behind = [sheet.cells[rows[sheet]] if sheet in rows else [] for sheet in sheets]
        table.body.append([first.label])
        for name, values, cells in zip(
            [*datasets, "average"], [*averages, overall], [*behind, sum(behind, [])], strict=True
        ):
            summary = summarise(values.values(), ddof)
            table.body[-1].append(f"{shown(summary)} {marks(cells)}".strip())
            table.data.append(identity(first_sheet, first) | {"dataset": name, "target": "average"} | summary)
    table.notes += [f"{sheet.names['dataset']}: {line}" for sheet in sheets for line in data_notes(sheet)]
    if any(math.isnan(entry["mean"]) for entry in table.data) or any(
        marks(cells) for sheet in sheets for cells in sheet.cells.values()
    ):
        table.notes.append("Each dataset's own table explains its marks and empty cells.")
    return table
