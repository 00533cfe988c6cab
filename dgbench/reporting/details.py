"""The tables behind the main one: other metrics, the chosen hyperparameters, and time."""

import math
import shlex

import numpy as np

from dgbench.progress import human_time
from dgbench.reporting.accuracy import marks
from dgbench.reporting.cells import Sheet, confusion
from dgbench.reporting.layout import EMPTY, Table, identity, shown, summarise
from dgbench.reporting.metrics import METRICS
from dgbench.reporting.notes import budget
from dgbench.reporting.rows import text
from dgbench.run import Run


def metrics(sheet: Sheet, ddof: int) -> Table:
    names = {
        "accuracy": "Accuracy",
        "worst_domain": "Worst domain",
        **{name: metric.title for name, metric in METRICS.items()},
    }
    caption = (
        f"Percent, mean ± standard error over seeds; {budget(sheet)}. Worst domain is each seed's lowest target; "
        "the others are averages over targets."
    )
    table = Table(f"Other metrics: {sheet.title}", caption, ["Algorithm", *names.values()])
    for row, cells in sheet.cells.items():
        per_seed = []
        for seed, average in sheet.averages[row].items():
            counts = [
                confusion(cell.choices[seed], column.target) for column, cell in zip(sheet.columns, cells, strict=True)
            ]
            others = [float(np.mean(list(map(metric.percent, counts)))) for metric in METRICS.values()]
            per_seed.append([average, min(cell.accuracy[seed] for cell in cells), *others])
        summaries = [summarise([values[index] for values in per_seed], ddof) for index in range(len(names))]
        table.body.append([row.label, *(f"{shown(summary)} {marks(cells)}".strip() for summary in summaries)])
        table.data += [
            identity(sheet, row) | {"metric": name} | summary for name, summary in zip(names, summaries, strict=True)
        ]
    if any(math.isnan(entry["mean"]) for entry in table.data):
        table.notes.append(
            "An empty cell lacks a target, or predictions: DomainBed stores none, and a damaged file is named."
        )
    return table


def command(run: Run) -> str:
    """What reruns exactly this run."""
    if run.request.command is None:
        return ""

    def names(domains: list[str]) -> str:
        return domains[0] if len(domains) == 1 else "[" + ",".join(f'"{name}"' for name in domains) + "]"

    words = [f"target={names(run.targets) if run.targets else 'none'}", f"seed={run.seed}", f"draw={run.draw}"]
    if run.chosen_sources:
        words.append(f"sources={names(run.sources)}")
    return shlex.join(["dgbench", *run.request.command, *words])


def hyperparameters(sheet: Sheet) -> Table:
    header = ["Algorithm", "Target", "Seed", "Draw", "Step", "Accuracy", "Hyperparameters", "Command"]
    table = Table(
        f"Chosen runs: {sheet.title}", f"The run and step behind each cell; {budget(sheet)}.", header, len(header)
    )
    for row, cells in sheet.cells.items():
        for column, cell in zip(sheet.columns, cells, strict=True):
            for seed, choice in cell.choices.items():
                run = choice.record.run
                tuned = [key for key in run.settings if key not in row.settings and key != "sources"]
                keys = dict.fromkeys(
                    ["lr", "batch_size", "weight_decay", "dropout", *run.method_keys, *run.search, *tuned]
                )
                values = {key: run.values[key] for key in keys if key in run.values}
                brief = ", ".join(
                    f"{key.rpartition('.')[2]}={text(float(f'{value:.3g}') if isinstance(value, float) else value)}"
                    for key, value in values.items()
                )
                numbers = [str(seed), str(run.draw), str(choice.step), f"{cell.accuracy[seed]:.1f}"]
                table.body.append([row.label, str(column), *numbers, brief, command(run) or EMPTY])
                where = {
                    "sources": column.sources,
                    "target": column.target,
                    "seed": seed,
                    "draw": run.draw,
                    "step": choice.step,
                }
                outcome = {
                    "accuracy": cell.accuracy[seed],
                    "score": 100 * choice.score,
                    "run": run.id,
                    "command": command(run),
                }
                table.data.append(identity(sheet, row) | where | outcome | values)
    return table


def time(sheet: Sheet) -> Table:
    header = ["Algorithm", "Runs", "Per run", "Total", "Hardware"]
    table = Table(
        f"Time: {sheet.title}", "Training and evaluation of all finished runs, without building caches.", header
    )
    for row in sheet.rows:
        records = [record for record in row.records if record.finished]
        total = sum(record.seconds for record in records) if records else math.nan
        machines = sorted(
            {"{hardware} ({device}, {precision})".format(**r.environment) for r in records if r.environment}
        )
        seconds = {"seconds_per_run": total / max(1, len(records)), "seconds": total}
        times = [EMPTY if math.isnan(value) else human_time(value) for value in seconds.values()]
        table.body.append([row.label, f"{len(records):,}", *times, "; ".join(machines) or EMPTY])
        table.data.append(identity(sheet, row) | {"runs": len(records)} | seconds | {"hardware": "; ".join(machines)})
    return table
