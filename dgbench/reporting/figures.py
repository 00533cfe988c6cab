"""The figures of one table."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dgbench.metrics import METRICS
from dgbench.reporting.cells import outcome
from dgbench.reporting.compare import comparisons
from dgbench.reporting.notes import full_label
from dgbench.reporting.published import title_of
from dgbench.reporting.rows import Row
from dgbench.reporting.sheet import Sheet
from dgbench.reporting.statistics import mean_and_error
from dgbench.reporting.verdicts import baseline_name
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
# Okabe and Ito's colours, each with a shape of its own for print in gray.
VERDICTS = {
    "better": (TARGET, "^"),
    "worse": ("#d55e00", "v"),
    "equivalent": ("black", "s"),
    "undecided": (SOURCE, "o"),
}
MARKERS = "os^vDPX"
ROWS, COLUMNS = 6, 6  # of panels, so that a figure fits a page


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
    return title_of(row.label).replace(" (", "\n(").replace(", ", ",\n")


def differences(sheet: Sheet) -> Figure | None:
    results = comparisons(sheet)
    if not results:
        return None
    results = dict(sorted(results.items(), key=lambda item: -item[1].difference))
    labels = [title_of(full_label(row)) for row in results]
    size = max(3.3, 2.2 + 0.06 * max(map(len, labels))), 1.1 + 0.16 * len(results)
    axes = (figure := Figure(figsize=size, layout="constrained")).subplots()
    axes.axvspan(-sheet.margin, sheet.margin, color="#e8e8e8", linewidth=0)
    axes.axvline(0, color="black", linewidth=0.6)
    keys = {}
    reach = 3 * max(sheet.margin, *(abs(result.difference) for result in results.values()))  # two seeds give no bound
    for place, result in enumerate(results.values()):
        color, marker = VERDICTS[result.verdict]
        fill = "white" if result.verdict == "undecided" else color
        axes.plot([result.low, result.high], [place, place], color=color, linewidth=1)
        for end, arrow in ((result.low, "<"), (result.high, ">")):
            if abs(end) > reach:
                axes.plot(np.sign(end) * reach, place, arrow, color=color, markersize=3, clip_on=False)
        (keys[result.verdict],) = axes.plot(
            result.difference, place, marker, color=color, markerfacecolor=fill, markersize=4
        )
    axes.set_yticks(range(len(results)), labels)
    axes.set_xlim(np.clip(axes.get_xlim(), -reach, reach).tolist())
    axes.set(
        ylim=(len(results) - 0.5, -0.5),
        xlabel=f"Points above {baseline_name(sheet)}\n(95% interval; shaded: the margin)",
    )
    figure.legend(
        list(keys.values()),
        list(keys),
        loc="outside upper center",
        ncols=4,
        frameon=False,
        handletextpad=0,
        columnspacing=0.5,
    )
    return figure


def _shown(sheet: Sheet) -> list[int]:
    """The columns that get panels: of many, the first row's worst."""
    return (
        list(range(len(sheet.columns))) if len(sheet.columns) <= COLUMNS else sheet.worst(sheet.rows[0], COLUMNS) or [0]
    )


def curves(sheet: Sheet, rows: list[Row]) -> Figure:
    figure, grid = _grid(len(rows), len(shown := _shown(sheet)), 1.2, 0.9, gap=0.3)
    for panels, row in zip(grid, rows, strict=True):
        for axes, index in zip(panels, shown, strict=True):
            column = sheet.columns[index]
            for choice in list(sheet.cells[row][index].choices.values())[:5]:
                record = choice.record
                axes.plot(record.steps, 100 * np.array(validation(record)), "--", color=SOURCE, linewidth=0.6)
                axes.plot(record.steps, 100 * np.array(record.curve(column.target, "in")), color=TARGET, linewidth=0.8)
                axes.plot(choice.step, 100 * choice.tested(column.target), "o", color="black", markersize=2.5, zorder=3)
            axes.set(ylim=(0, 102), yticks=[0, 50, 100], title=str(column) if row is rows[0] else "")
            axes.locator_params("x", nbins=2)
            axes.tick_params(labelleft=axes is panels[0])
        panels[0].set_ylabel(_side_label(row))
    keys = [
        Line2D([], [], color=SOURCE, linestyle="--"),
        Line2D([], [], color=TARGET),
        Line2D([], [], color="black", marker="o", markersize=3, linestyle=""),
    ]
    figure.legend(keys, ["validation", "target", "chosen step"], loc="upper center", ncols=3, frameon=False)
    figure.supxlabel(f"Step. {METRICS[sheet.chosen_by].title} (%), a line for each of up to 5 seeds", fontsize=8)
    return figure


def search(sheet: Sheet, rows: list[Row]) -> Figure | None:
    points: dict[Row, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells, runs = sheet.cells[row], [record.run for record in row.records]
        varied = dict.fromkeys(
            key for run in runs for key in (*run.search, *(run.settings.keys() - row.settings.keys()))
        )
        for column, cell in zip(sheet.columns, cells, strict=True):
            for choice in cell.candidates:
                run = choice.record.run
                for key in varied:
                    if isinstance(run.values.get(key), int | float):
                        points[row][key].append(
                            (run.values[key], 100 * choice.score, 100 * choice.tested(column.target))
                        )
    if not points:
        return None
    figure, grid = _grid(len(points), max(map(len, points.values())), 1.5, 1.2)
    for panels, (row, keys) in zip(grid, points.items(), strict=True):
        for axes in panels[len(keys) :]:
            axes.set_axis_off()
        for axes, (key, values) in zip(panels, keys.items(), strict=False):
            x, score, target = np.array(values).T
            for y, color, marker, name in ((score, SOURCE, "+", "the rule's score"), (target, TARGET, ".", "target")):
                axes.plot(x, y, marker, color=color, markersize=3, alpha=0.6, label=name)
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
    title = f"{METRICS[sheet.chosen_by].title} (%), a point per run, over all targets and seeds"
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), title=title, loc="upper center", ncols=2, frameon=False, markerscale=3
    )
    return figure


def confusions(sheet: Sheet, rows: list[Row]) -> Figure | None:
    figure, grid = _grid(len(rows), len(shown := _shown(sheet)), 1.15, 1.15, gap=0.15)
    found = False
    for panels, row in zip(grid, rows, strict=True):
        classes = row.records[0].run.classes
        for axes, index in zip(panels, shown, strict=True):
            column, total = sheet.columns[index], np.zeros((len(classes), len(classes)))
            for choice in list(sheet.cells[row][index].choices.values())[:5]:
                if images := outcome(choice, column.target):
                    np.add.at(total, (images.true, images.predicted), 1)
            axes.set(xticks=[], yticks=[], title=str(column) if row is rows[0] else "")
            if total.any():
                found = True
                axes.imshow(
                    total / total.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1, interpolation="none"
                )
                if len(classes) <= 15 and axes is panels[0]:
                    axes.set_yticks(range(len(classes)), classes, fontsize=6)
                if len(classes) <= 15 and row is rows[-1]:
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
            axes.errorbar(
                *np.array(sorted(values)).T,
                marker=MARKERS[labels.index(label) % len(MARKERS)],
                markersize=3,
                capsize=2,
                color=color,
                label=label,
            )
        axes.set(title=attack, xlabel="Strength (pixel levels of 255)")
    grid[0, 0].set(ylabel=f"{sheet.measure} (%) ± standard error", ylim=(0, None))
    if lines:
        grid[0, 0].legend(frameon=False)
    return figure


PAGED: dict[str, Callable[[Sheet, list[Row]], Figure | None]] = {
    "learning curves": curves,
    "search": search,
    "confusion": confusions,
}


def figures(sheet: Sheet) -> Iterator[tuple[str, Figure]]:
    """Each with its name. Call this, and save the figures, with STYLE in force."""
    name, make = ("strength", strengths) if sheet.followup == "attack" else ("differences", differences)
    if figure := make(sheet):
        yield name, figure
    for name, make_page in () if sheet.followup else PAGED.items():
        for page, start in enumerate(range(0, len(sheet.rows), ROWS), 1):
            if figure := make_page(sheet, sheet.rows[start : start + ROWS]):
                yield name if page == 1 else f"{name} {page}", figure
