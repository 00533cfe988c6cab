"""The figures of one table."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dgbench.reporting.cells import Sheet, confusion
from dgbench.reporting.compare import comparisons
from dgbench.reporting.notes import full_label
from dgbench.reporting.rows import Row
from dgbench.reporting.statistics import mean_and_error
from dgbench.selection import validation

STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a name with $ in it stays text
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
}
SOURCE, TARGET = "#777777", "#0072b2"
VERDICTS = {"better": "#009e73", "worse": "#d55e00", "undecided": "#555555"}


def _grid(
    rows: int, columns: int, width: float, height: float, gap: float = 0.5, **options: Any
) -> tuple[Figure, np.ndarray]:
    """Sizes are in inches per panel. Fixed margins, since automatic layout takes seconds for a large grid."""
    size = columns * (width + gap) + 0.9, rows * (height + gap) + 0.7
    figure = Figure(figsize=size)
    margins = {"left": 0.9 / size[0], "right": 1 - gap / size[0], "bottom": 0.6 / size[1], "top": 1 - 0.6 / size[1]}
    spacing = {"wspace": gap / width, "hspace": gap / height}
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing, **options)


def _side_label(row: Row) -> str:
    return row.label.replace(" (", "\n(").replace(", ", ",\n")


def differences(sheet: Sheet) -> Figure | None:
    results = comparisons(sheet)
    if not results:
        return None
    figure = Figure(figsize=(6.5, 1 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.8)
    for place, result in enumerate(results.values()):
        axes.plot([result.low, result.high], [place, place], color=VERDICTS[result.verdict])
        axes.plot(result.difference, place, "o", color=VERDICTS[result.verdict])
    axes.set_yticks(range(len(results)), [f"{full_label(row)}: {result.verdict}" for row, result in results.items()])
    baseline = "the method without OCR" if sheet.followup == "adapt" else "ERM"
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel=f"Points above {baseline}, with the 95% interval over seeds")
    return figure


def curves(sheet: Sheet) -> Figure:
    figure, grid = _grid(len(sheet.rows), len(sheet.columns), 1.9, 1.1, gap=0.3)
    for panels, (row, cells) in zip(grid, sheet.cells.items(), strict=True):
        for axes, column, cell in zip(panels, sheet.columns, cells, strict=True):
            for seed, choice in cell.choices.items():
                record = choice.record
                axes.plot(record.steps, 100 * np.array(validation(record)), color=SOURCE, linewidth=0.7)
                axes.plot(record.steps, 100 * np.array(record.curve(column.target, "in")), color=TARGET, linewidth=0.9)
                axes.plot(choice.step, cell.accuracy[seed], "o", color="#d55e00", markersize=3.5, zorder=3)
            axes.set(ylim=(0, 102), yticks=[0, 50, 100], title=str(column) if row is sheet.rows[0] else "")
            axes.locator_params("x", nbins=3)
            axes.tick_params(labelleft=axes is panels[0])
        panels[0].set_ylabel(_side_label(row))
    keys = [
        Line2D([], [], color=SOURCE),
        Line2D([], [], color=TARGET),
        Line2D([], [], color="#d55e00", marker="o", linestyle=""),
    ]
    figure.legend(keys, ["source validation", "target", "chosen step"], loc="upper center", ncols=3, frameon=False)
    figure.supxlabel("Step. Accuracy (%), a line per seed", fontsize=8)
    return figure


def search(sheet: Sheet) -> Figure | None:
    points: dict[Row, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row, cells in sheet.cells.items():
        runs = [record.run for record in row.records]
        varied = dict.fromkeys(
            key for run in runs for key in (*run.search, *(run.settings.keys() - row.settings.keys()))
        )
        for column, cell in zip(sheet.columns, cells, strict=True):
            for choice in cell.candidates:
                run = choice.record.run
                for key in varied:
                    if isinstance(run.values.get(key), int | float):
                        points[row][key].append(
                            (run.values[key], 100 * choice.score, 100 * choice.accuracy(column.target))
                        )
    if not points:
        return None
    figure, grid = _grid(len(points), max(map(len, points.values())), 1.5, 1.2)
    for panels, (row, keys) in zip(grid, points.items(), strict=True):
        for axes in panels[len(keys) :]:
            axes.set_axis_off()
        for axes, (key, values) in zip(panels, keys.items(), strict=False):
            x, score, target = np.array(values).T
            for y, color, name in ((score, SOURCE, "the rule's score"), (target, TARGET, "target")):
                axes.plot(x, y, ".", color=color, markersize=3, alpha=0.6, label=name)
            positive = x[x > 0]
            if len(positive) and positive.max() > 10 * positive.min():
                # A default of 0 has no logarithm, so it stands just left of the smallest draw.
                axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
                axes.set_xticks([x.min(), x.max()], [f"{value:.2g}" for value in (x.min(), x.max())])
                axes.minorticks_off()
                key += " (log)"
            else:
                axes.locator_params("x", nbins=3)
            axes.set_xlabel(key.removeprefix("algorithm."), labelpad=1)
        panels[0].set_ylabel(_side_label(row))
    title = "Accuracy (%), a point per run, over all targets and seeds"
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), title=title, loc="upper center", ncols=2, frameon=False, markerscale=3
    )
    return figure


def confusions(sheet: Sheet) -> Figure | None:
    figure, grid = _grid(len(sheet.rows), len(sheet.columns), 1.6, 1.6, gap=0.15)
    found = False
    for panels, (row, cells) in zip(grid, sheet.cells.items(), strict=True):
        classes = row.records[0].run.classes
        for axes, column, cell in zip(panels, sheet.columns, cells, strict=True):
            counts = [
                matrix for choice in cell.choices.values() if (matrix := confusion(choice, column.target)) is not None
            ]
            axes.set(xticks=[], yticks=[], title=str(column) if row is sheet.rows[0] else "")
            if counts:
                total, found = np.sum(counts, 0), True
                axes.imshow(
                    total / total.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1, interpolation="none"
                )
                if len(classes) <= 15 and axes is panels[0]:
                    axes.set_yticks(range(len(classes)), classes, fontsize=6)
                if len(classes) <= 15 and row is sheet.rows[-1]:
                    axes.set_xticks(range(len(classes)), classes, fontsize=6, rotation=90)
        panels[0].set_ylabel(_side_label(row))
    figure.suptitle(
        "Rows are true classes and columns predicted ones,\nshaded from 0 to 100% of each true class",
        fontsize=8,
        y=0.999,
    )
    return figure if found else None


def strengths(sheet: Sheet) -> Figure:
    lines: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row, seeds in sheet.averages.items():
        if values := list(seeds.values()):
            lines[row.settings["attack"]][row.label].append((row.settings["attack.epsilon"], *mean_and_error(values)))
    figure, grid = _grid(1, max(1, len(lines)), 2.2, 1.9, sharey=True)
    labels = list(dict.fromkeys(row.label for row in sheet.rows))
    for axes, (attack, methods) in zip(grid[0], lines.items(), strict=False):
        for label, values in methods.items():
            color = colormaps["tab10"](labels.index(label) % 10)
            axes.errorbar(*np.array(sorted(values)).T, marker="o", markersize=3, capsize=2, color=color, label=label)
        axes.set(title=attack, xlabel="Strength (pixel levels of 255)")
    grid[0, 0].set(ylabel="Accuracy (%) ± standard error", ylim=(0, None))
    if lines:
        grid[0, 0].legend(frameon=False)
    return figure


def figures(sheet: Sheet) -> Iterator[tuple[str, Figure]]:
    """Each with its name. Call this, and save the figures, with STYLE in force."""
    makers: dict[str | None, dict[str, Callable[[Sheet], Figure | None]]] = {
        None: {"differences": differences, "learning curves": curves, "search": search, "confusion": confusions},
        "adapt": {"differences": differences},
        "attack": {"strength": strengths},
    }
    for name, make in makers[sheet.followup].items():
        if figure := make(sheet):
            yield name, figure
