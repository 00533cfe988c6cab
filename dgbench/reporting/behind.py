"""What lies behind a cell: its runs, and the mistakes that its model was surest of."""

import numpy as np

from dgbench import predictions
from dgbench.reporting.cells import percent
from dgbench.reporting.details import command
from dgbench.reporting.layout import EMPTY, Table
from dgbench.reporting.notes import full_label
from dgbench.reporting.rows import Row
from dgbench.reporting.sheet import MANY, Sheet
from dgbench.selection import Choice

MISTAKES = 10


def _mistakes(choice: Choice, target: str) -> list[tuple[float, list[str]]]:
    record, stored = choice.record, predictions.loaded(choice.record)
    if not stored or choice.step not in stored.confidence:
        return []
    part, classes = predictions.span(record, record.column(target, "in")), record.run.classes
    predicted, confidence = stored.predicted[choice.evaluation], stored.confidence[choice.step]
    wrong = part.start + np.flatnonzero(predicted[part] != stored.labels[part])
    return [
        (confidence[n], [stored.paths[n], classes[stored.labels[n]], classes[predicted[n]], f"{confidence[n]:.1%}"])
        for n in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
    ]


def behind(sheet: Sheet, row: Row, columns: list[int]) -> list[Table]:
    name = str(sheet.columns[columns[0]]) if len(columns) == 1 else f"{len(columns)} sites"
    columns = columns if len(columns) <= MANY else sheet.worst(row, MANY)
    header = ["Target", "Run", "Seed", "Draw", "Step", sheet.measure]
    runs, mistakes, caption = Table(f"{full_label(row)} on {name}", "", header, labels=2), [], ""
    for column, cell in ((sheet.columns[n], sheet.cells[row][n]) for n in columns):
        for seed, choice in cell.choices.items():
            score, record = percent(choice, column.target, sheet.metric), choice.record
            numbers = str(seed), str(record.run.draw), str(choice.step), EMPTY if np.isnan(score) else f"{score:.1f}"
            runs.body.append([str(column), str(record.folder), *numbers])
        if cell.choices:
            seed, first = min(cell.choices.items())
            runs.caption = runs.caption or command(first.record.run)
            mistakes += _mistakes(first, column.target)
            caption = f"Of the model of seed {seed}."
    surest = [line for _, line in sorted(mistakes, key=lambda mistake: -mistake[0])[:MISTAKES]]
    caption = caption if surest else "There are none, or the runs stored no predictions for that step."
    return [runs, Table("Most confident mistakes", caption, ["Image", "Label", "Predicted", "Confidence"], 3, surest)]
