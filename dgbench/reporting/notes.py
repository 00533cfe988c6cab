"""What a reader must know to trust a table."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean

from dgbench.errors import some
from dgbench.progress import count
from dgbench.reporting.cells import Cell, chance, is_near_chance
from dgbench.reporting.rows import COLUMNS, Row, text
from dgbench.reporting.sheet import Sheet
from dgbench.selection import Choice


def full_label(row: Row) -> str:
    if not row.followup:
        return row.label
    extra = "".join(f" {key.partition('.')[2]}={text(row.settings[key])}" for key in COLUMNS if key in row.settings)
    return f"{row.label} {row.settings[row.followup]}{extra}"


def _span(numbers: set[int], noun: str) -> str:
    low, high = min(numbers, default=0), max(numbers, default=0)
    return count(high, noun) if low == high else f"{low} to {count(high, noun)}"


def budget(sheet: Sheet) -> str:
    cells = [cell for row in sheet.rows for cell in sheet.cells[row] if cell.scores]
    draws = {number for cell in cells for number in cell.draws.values() if number}
    return f"{_span(draws, 'draw')}, {_span({len(cell.scores) for cell in cells}, 'seed')}"


def _where(sheet: Sheet, applies: Callable[[Cell], object]) -> str:
    places = []
    for row, cells in sheet.cells.items():
        columns = [str(column) for column, cell in zip(sheet.columns, cells, strict=True) if applies(cell)]
        if columns:
            places.append(
                full_label(row)
                + (
                    ""
                    if len(columns) == len(cells)
                    else f" on {'/'.join(columns) if len(columns) < 7 else count(len(columns), 'site')}"
                )
            )
    return some(places, 8)


def _before_penalty(choice: Choice) -> bool:
    return not choice.record.run.followup and choice.step < choice.record.full_objective


def _collapsed(choice: Choice) -> bool:
    return is_near_chance(choice.record, -1) and not is_near_chance(choice.record, choice.evaluation)


def _has_note(note: str, cell: Cell) -> bool:
    return any(note in choice.record.notes for choice in cell.choices.values())


def _is_undefined(reason: str, cell: Cell) -> bool:
    return cell.undefined == reason


def _chance(sheet: Sheet) -> list[str]:
    """For the user's own data, what chance is, and a usual cause of it."""
    near = [
        choice.record
        for cells in sheet.cells.values()
        for cell in cells
        if cell.near_chance
        for choice in cell.choices.values()
    ]
    if not (sheet.own_data and near) or sheet.chosen_by in ("auroc", "balanced_accuracy"):
        return []
    line = f"Chance, the largest class's share, is {100 * fmean(map(chance, set(near))):.0f}% there."
    ordinary = near[0].run.group("augment.ordinary")
    if ordinary.get("flip") or ordinary.get("grayscale"):
        line += " Training flips and recolours images; if orientation or colour carries your labels, give augment=none."
    return [line]


def notes(sheet: Sheet) -> list[str]:
    need = {
        "oracle": "this protocol keeps no validation part of the target",
        "leave-one-out": "run with selection=leave-one-out",
    }
    kinds: dict[str, Callable[[Cell], object]] = {
        "† Lost a seed to divergence, and not ranked": lambda cell: cell.lost,
        "‡ Near chance on source validation": lambda cell: cell.near_chance,
        "§ Chosen, for some seed, at step 0, so all but untrained": lambda cell: cell.first_step,
        "* Unfinished or failed runs are left out": lambda cell: cell.unfinished,
        f"Runs that the {sheet.rule} rule cannot score are left out ({need.get(sheet.rule)})": lambda cell: (
            cell.unscorable
        ),
        "Not run": lambda cell: not (cell.draws or cell.unfinished),
        "Chosen from a run that later diverged": lambda cell: any(
            c.record.state == "diverged" for c in cell.choices.values()
        ),
        "Chosen from a run that later fell to near chance": lambda cell: any(map(_collapsed, cell.choices.values())),
        "Chosen, for some seed, before the full penalty began": lambda cell: any(
            map(_before_penalty, cell.choices.values())
        ),
    }
    reasons = {cell.undefined: None for cells in sheet.cells.values() for cell in cells if cell.undefined}
    kinds |= {reason: partial(_is_undefined, reason) for reason in reasons}
    remarks = {note: None for row in sheet.rows for record in row.records for note in record.notes}
    kinds |= {note: partial(_has_note, note) for note in remarks}
    lines = [f"{kind}: {places}." for kind, applies in kinds.items() if (places := _where(sheet, applies))]
    return lines + _chance(sheet) + _unequal(sheet) + _conditions(sheet) + _recipes(sheet)


def _unequal(sheet: Sheet) -> list[str]:
    if sheet.sequential:
        return ["Seeds were added to each method until its verdict, so rows differ in their number."]
    budgets = defaultdict(list)
    for row, cells in sheet.cells.items():
        if filled := [cell for cell in cells if cell.scores]:
            draws = _span({number for cell in filled for number in cell.draws.values() if number}, "draw")
            seeds = " or ".join(sorted({",".join(map(str, cell.scores)) for cell in filled}))
            budgets[f"{draws}, seeds {seeds}"].append(full_label(row))
    if len(budgets) < 2:
        return []
    return ["Unequal draws or seeds: " + "; ".join(f"{some(rows)}: {budget}" for budget, rows in budgets.items()) + "."]


def _recipes(sheet: Sheet) -> list[str]:
    """What the title leaves unsaid of the models."""
    lines = []
    for row in sheet.rows:
        if recipe := min((record.run for record in row.records), key=lambda run: run.draw).recipe:
            values = ", ".join(f"{key}={text(value)}" for key, value in recipe.items())
            lines.append(f"{row.label} has a recipe of its own: {values}.")
    prompts = {row.settings.get("head.prompt") for row in sheet.rows}
    if len(prompts) == 1 and (prompt := prompts.pop()):
        lines.append(f"The head starts from the text '{prompt}'")
    return list(dict.fromkeys(lines))


def _common_value(rows: list[Row], key: str) -> str | None:
    """A row that lacks a shared key has its neutral value. One that lacks a component's key has no say."""
    values = {text(row.settings[key]) if key in row.settings else None for row in rows}
    values -= {None} if "." in key else set()
    return values.pop() if len(values) == 1 else None


def _conditions(sheet: Sheet) -> list[str]:
    records = [record for row in sheet.rows for record in row.records if record.finished]
    lines = []
    if (not sheet.complete or sheet.averaged != sheet.held_out) and not sheet.columns[0].sources:
        lines.append(f"The average covers {len(sheet.averaged)} of the {len(sheet.domains)} domains.")
    if sheet.test_sites and not sheet.columns[0].locked:
        lines.append(
            "A test site's score is the mean of the folds' models, and is no part of the average or a verdict."
        )
    if folds := {tuple(r.run.targets) for r in records if len(r.run.targets) > 2 and not r.run.chosen_sources}:
        lines.append(f"The sites were held out in {count(len(folds), 'fold')}.")
    if sheet.metric != sheet.chosen_by:
        lines.append(f"Scored by {sheet.metric}, at the steps that {sheet.chosen_by} chose.")
    precisions = {part for record in records for part in record.environment.get("precision", "").split("+") if part}
    if len(precisions) > 1:
        lines.append(f"This table mixes precisions: {' and '.join(sorted(precisions))}.")
    given = {key for record in records for key in record.run.request.given} - {*COLUMNS, "dataset.name", "metric"}
    alike = {key: value for key in sorted(given) if (value := _common_value(sheet.rows, key)) is not None}
    if alike:
        lines.append("Set by hand: " + ", ".join(f"{key}={value}" for key, value in alike.items()) + ".")
    if tuned := sorted(
        {key for row in sheet.rows for key in row.records[0].run.settings if key not in row.settings} - {"sources"}
    ):
        lines.append(f"Chosen by the rule, each value counting as a draw: {', '.join(tuned)}.")
    if sheet.names["origin"] != "dgbench" and any(row.algorithm == "mldg_first_order" for row in sheet.rows):
        lines.append("DomainBed's MLDG is first order.")
    return lines
