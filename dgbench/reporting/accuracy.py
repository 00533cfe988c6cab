"""The tables of accuracy on held-out domains: per dataset, and across datasets."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from dgbench.hashing import key_of
from dgbench.reporting import published
from dgbench.reporting.cells import Cell, Column, percent
from dgbench.reporting.compare import comparisons
from dgbench.reporting.data_notes import data_notes, has_uneven_classes, tested_images
from dgbench.reporting.layout import EMPTY, Table, identity, shown, summarise
from dgbench.reporting.notes import budget, notes
from dgbench.reporting.rows import Row, text
from dgbench.reporting.sheet import MANY, Sheet
from dgbench.reporting.verdicts import baseline_name, interval, scope, verdict
from dgbench.run import BY_IMAGE
from dgbench.selection import Choice

# Unless the user gave them, these may follow from the dataset. A row across datasets agrees in all else.
BY_DATASET = ("freeze_bn", "dropout", "eval_every", "split.digest", "augment.ordinary.whole_frame", BY_IMAGE)
WORST = 3  # sites that a table of many names
COMPARED = ("difference", "low", "high", "p_adjusted", "verdict")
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
        facts["balanced_accuracy"] = per_seed(partial(percent, metric="balanced_accuracy")) / len(cells)
    return facts


class Entry(NamedTuple):
    """A number of a row."""

    column: Column
    values: dict[int, float]  # by seed
    behind: list[int]  # the columns that it comes from


def _entries(sheet: Sheet, row: Row) -> list[Entry]:
    """The held-out domains, their average, and then the test sites that stand apart from it."""
    each = [Entry(column, sheet.cells[row][n].scores, [n]) for n, column in enumerate(sheet.columns)]
    count = len(sheet.held_out)
    return [*each[:count], Entry(Column("", "average"), sheet.averages[row], sheet.averaged), *each[count:]]


def _spread_and_worst(sheet: Sheet, row: Row) -> list[str]:
    means = {n: fmean(sheet.cells[row][n].scores.values()) for n in sheet.worst(row, len(sheet.columns))}
    worst = ", ".join(f"{sheet.columns[n].target} {mean:.1f}" for n, mean in list(means.items())[:WORST])
    return [f"{stdev(means.values()):.1f}" if len(means) > 1 else EMPTY, worst or EMPTY]


def per_dataset(sheet: Sheet, ddof: int, with_published: bool = False) -> Table:
    heading, labels, remark = FOLLOWUPS.get(sheet.followup or "", ("", [], ""))
    count = len(sheet.held_out)
    names = [*map(str, sheet.columns[:count]), "Average", *map(str, sheet.columns[count:])]
    visible = range(count, min(len(names), count + MANY)) if sheet.many else range(len(names))
    header = ["Algorithm", *labels, *(names[n] for n in visible)]
    caption = f"{sheet.measure} (%) on the held-out domain, mean ± standard error over seeds; {budget(sheet)}. {remark}"
    if sheet.many:
        header += ["Spread", "Worst sites"]
        caption += f"The spread is the standard deviation of the {len(sheet.averaged):,} sites, which the CSV lists."
    if sheet.followup:
        header.append("Difference (95% interval)")
    table = Table(f"{heading}: {sheet.title}" if heading else sheet.title, caption.strip(), header, 1 + len(labels))
    table.notes = [*notes(sheet), f"{scope(sheet)} They do not cover new domains."] if sheet.followup else notes(sheet)
    ranked, differences = defaultdict(list), comparisons(sheet)
    for number, (row, cells) in enumerate(sheet.cells.items()):
        line, result = _labels(row), differences.get(row)
        for position, (column, values, behind) in enumerate(_entries(sheet, row)):
            summary, mark = summarise(values.values(), ddof), marks([cells[n] for n in behind])
            place = {"sources": column.sources, "target": column.target, "test_site": column.locked}
            facts = _facts(sheet, {sheet.columns[n]: cells[n] for n in behind}, list(values))
            table.data.append(identity(sheet, row) | place | summary | facts)
            if position == count and sheet.followup:
                table.data[-1] |= {name: getattr(result, name, None) for name in COMPARED}
            elif position == count and result:
                table.verdicts[number, len(line)] = result.verdict
            if position in visible:
                if values and "†" not in mark and not sheet.followup:
                    ranked[len(line)].append((summary["mean"], number))
                table.behind[number, len(line)] = row, behind
                line.append(f"{shown(summary)} {mark}".strip())
        if sheet.many:
            table.behind[number, len(line) + 1] = row, sheet.worst(row, WORST)
            line += _spread_and_worst(sheet, row)
        if sheet.followup:
            line.append(f"{interval(result, sheet.margin)} {verdict(result, brief=True)}" if result else "")
        table.body.append(line)
    table.legend = _legend(sheet)
    table.bold = {
        (row, column)
        for column, means in ranked.items()
        for mean, row in means
        if mean == max(means)[0] and len(means) > 1
    }
    if with_published and not sheet.followup and not sheet.columns[0].sources and sheet.metric == "accuracy":
        _add_published(table, sheet)
    return table


def _legend(sheet: Sheet) -> str:
    return (
        f"Against {baseline_name(sheet)}: ↑ better, ↓ worse, ≈ within ±{text(sheet.margin)}, unmarked undecided. "
        + scope(sheet)
    )


def _add_published(table: Table, sheet: Sheet) -> None:
    rows = published.published_rows(sheet.names["dataset"])
    rows = {} if sheet.test_sites or sheet.validation_sites else rows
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
        groups[sheet.title.removeprefix(f"{sheet.names['dataset']}, "), sheet.test_sites].append(sheet)
    return [_across(title, group, ddof) for (title, _), group in groups.items() if len(group) > 1]


def _defaults(row: Row) -> dict[str, str]:
    """The method's own settings that nobody typed."""
    typed = {*row.records[0].run.request.given, "algorithm._version_"}
    return {
        key: text(value) for key, value in row.settings.items() if key.startswith("algorithm.") and key not in typed
    }


def _by_dataset(row: Row, sheets: list[Sheet]) -> set[str]:
    """The keys that may follow from the dataset. A default with two values on one dataset was edited instead."""
    keys = set(_defaults(row))
    for sheet in sheets:
        alike = [_defaults(other) for other in sheet.rows if other.algorithm == row.algorithm]
        keys = {key for key in keys if len({values[key] for values in alike if key in values}) < 2}
    return keys | set(BY_DATASET).difference(row.records[0].run.request.given)


def _across(title: str, sheets: list[Sheet], ddof: int) -> Table:
    datasets = [sheet.names["dataset"] for sheet in sheets]
    budgets = "; ".join(dict.fromkeys(budget(sheet) for sheet in sheets))
    caption = f"{sheets[0].measure} (%) averaged over held-out domains, mean ± standard error over seeds; {budgets}."
    table = Table(f"Across datasets: {title}", caption, ["Algorithm", *datasets, "Average"])
    table.legend, results = _legend(sheets[0]).replace("the table's", "a dataset's"), list(map(comparisons, sheets))
    lines: dict[tuple, dict[Sheet, Row]] = defaultdict(dict)
    for sheet in sheets:
        for row in sheet.rows:
            by_dataset = _by_dataset(row, sheets)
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
        for column, (sheet, compared) in enumerate(zip(sheets, results, strict=True), 1):
            if sheet in rows and rows[sheet] in compared:
                table.verdicts[len(table.body), column] = compared[rows[sheet]].verdict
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
