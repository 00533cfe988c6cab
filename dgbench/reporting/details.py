"""The tables behind the main one: other metrics, the chosen hyperparameters, and time."""

import math
import shlex

import numpy as np

from dgbench.metrics import METRICS
from dgbench.progress import human_time
from dgbench.reporting.accuracy import marks
from dgbench.reporting.cells import percent
from dgbench.reporting.layout import EMPTY, Table, identity, shown, summarise
from dgbench.reporting.notes import budget
from dgbench.reporting.rows import text
from dgbench.reporting.sheet import Sheet
from dgbench.run import Run

OTHERS = ("balanced_accuracy", "macro_f1")


def metrics(sheet: Sheet, ddof: int) -> Table:
    names = {"accuracy": "Accuracy", "worst_domain": "Worst domain", **{name: METRICS[name].title for name in OTHERS}}
    caption = (
        f"Percent, mean ± standard error over seeds; {budget(sheet)}. Worst domain is each seed's lowest accuracy "
        "on a target; the others are averages over targets."
    )
    table = Table(f"Other metrics: {sheet.title}", caption, ["Algorithm", *names.values()])
    for row, cells in sheet.cells.items():
        per_seed = []
        for seed in sheet.averages[row]:
            chosen = [(cells[n].choices[seed], sheet.columns[n].target) for n in sheet.averaged]
            accuracy, *others = ([percent(*pair, name) for pair in chosen] for name in ("accuracy", *OTHERS))
            per_seed.append([float(np.mean(accuracy)), min(accuracy), *(float(np.mean(values)) for values in others)])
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

    target = names(run.targets) if run.targets else "none"
    target = "all" if len(run.targets) > 2 and not run.chosen_sources else target  # a fold has no name of its own
    words = [f"target={target}", f"seed={run.seed}", f"draw={run.draw}"]
    words += [f"{key}={names(run.settings[key])}" for key in ("sources", "validation", "test") if key in run.settings]
    return shlex.join(["dgbench", *run.request.command, *words])


def hyperparameters(sheet: Sheet) -> Table:
    header = ["Algorithm", "Target", "Seed", "Draw", "Step", sheet.measure, "Hyperparameters", "Command"]
    table = Table(
        f"Chosen runs: {sheet.title}", f"The run and step behind each cell; {budget(sheet)}.", header, len(header)
    )
    for row, cells in sheet.cells.items():
        for column, cell in zip(sheet.columns, cells, strict=True):
            for seed, choice in cell.choices.items():
                run, score = choice.record.run, percent(choice, column.target, sheet.metric)
                tuned = [key for key in run.settings if key not in row.settings and key != "sources"]
                keys = dict.fromkeys(
                    ["lr", "batch_size", "weight_decay", "dropout", *run.method_keys, *run.search, *tuned]
                )
                values = {key: run.values[key] for key in keys if key in run.values}
                brief = ", ".join(
                    f"{key.rpartition('.')[2]}={text(float(f'{value:.3g}') if isinstance(value, float) else value)}"
                    for key, value in values.items()
                )
                numbers = [str(seed), str(run.draw), str(choice.step), f"{score:.1f}"]
                table.body.append([row.label, str(column), *numbers, brief, command(run) or EMPTY])
                where = {
                    "sources": column.sources,
                    "target": column.target,
                    "seed": seed,
                    "draw": run.draw,
                    "step": choice.step,
                }
                outcome = {
                    sheet.metric: score,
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
