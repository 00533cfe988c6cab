"""From a finished comparison to its winner, trained again on every image of every site."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median_low
from typing import Any

from dgbench import store
from dgbench.errors import require, some
from dgbench.export import current_data, moved, places_of, require_known_code, require_writable, write_model
from dgbench.progress import say
from dgbench.reporting.accuracy import per_dataset
from dgbench.reporting.card import card_path
from dgbench.reporting.compare import comparisons
from dgbench.reporting.load import load_records
from dgbench.reporting.rows import Row
from dgbench.reporting.sheet import Sheet, View, sheets_of
from dgbench.reporting.verdicts import answer
from dgbench.run import Run
from dgbench.selection import Choice, kept
from dgbench.study.runner import execute


def _winner(sheet: Sheet) -> Row:
    """By the held-out average. Where there are only test sites, which must choose nothing, by validation."""

    def merit(row: Row) -> float:
        if sheet.columns[0].locked:
            return fmean(choice.score for choice in sheet.cells[row][0].choices.values())
        return fmean(sheet.averages[row].values())

    rows = [row for row in sheet.rows if sheet.averages[row] and not sheet.lost(row)]
    require(rows, "no method has a score at every held-out site yet; finish the comparison first")
    return max(rows, key=merit)


def _recipe(sheet: Sheet, row: Row) -> tuple[Run, int]:
    """A run with the lowest seed's best draw on validation, and the median of the steps that it chose."""
    choices = {choice.record: choice for n in sheet.held_out for choice in sheet.cells[row][n].candidates}.values()
    by_draw: dict[int, list[Choice]] = defaultdict(list)
    for choice in choices:
        if choice.record.run.seed == min(sheet.averages[row]):
            by_draw[choice.record.run.draw].append(choice)
    best = max(by_draw.values(), key=lambda folds: (len(folds), fmean(choice.score for choice in folds)))
    run = best[0].record.run
    alike = best if run.draw else [choice for choice in choices if not choice.record.run.draw]
    share = median_low((choice.step + 1) / choice.record.run.training.steps for choice in alike)
    results_dir = str(best[0].record.folder.parent)
    request = replace(run.request, results_dir=results_dir, keep_weights=True, command=None, callbacks={}, tracker=None)
    return run.requested(request), max(1, round(share * run.training.steps)) - 1


def final_model(
    results: str | Path = store.RESULTS_DIR,
    output: str | Path = "model.safetensors",
    where: dict[str, Any] | None = None,
    unlock: bool = False,
    force: bool = False,
    config_dir: str | Path | None = None,
) -> Path:
    """`where` narrows the comparison. Test sites stay out, and score the final model, unless `unlock`."""
    output, where = Path(output), dict(where or {})
    require_writable(output, force)
    is_current = current_data(places := places_of(where), config_dir)
    records = [r for r in load_records(results, where) if not r.run.followup and "origin" not in r.run.settings]
    records = [record for record in records if is_current(record.run)]
    require(records, "no run was made with the data as it is now; repeat the comparison, or give dataset.path=")
    sheets = sheets_of(records, View())
    require(sheets, "these runs hold out no site, so there is no comparison")
    titles = some((f"[{sheet.title}]" for sheet in sheets), 8)
    require(len(sheets) == 1, f"there are {len(sheets)} comparisons; choose one with KEY=VALUE: {titles}")
    base, step = _recipe(sheets[0], row := _winner(sheets[0]))
    require_known_code(base, config_dir)

    locked = [] if unlock else base.test_sites
    settings = {key: value for key, value in base.settings.items() if key not in ("sources", "validation", "test")}
    run = replace(
        base,
        settings=settings | {"final_step": step} | ({"test": locked} if locked else {}),
        sources=[name for name in base.domains if name not in locked],
        targets=[],
        unseen=base.unseen if locked else 0,
        request=moved(base.request, places),
    )
    table = per_dataset(sheets[0], ddof=1)
    table.title = f"The comparison that chose {row.label}: {table.title}"
    if compared := comparisons(sheets[0]):
        table.notes.append(answer(sheets[0], compared))
        say(table.notes[-1])
    doing = "It has been trained" if store.find(run).finished else "Training it"
    say(f"{row.label} has the best score. {doing} on every image of {some(run.sources)}, for {step + 1:,} steps")
    record = execute(run, wait=True)
    choice = kept(record) if record.state == "done" else None
    require(choice, f"the final run {record.state}: {record.cause}")
    assert choice is not None
    write_model(choice, "last", run.request, output, [table])
    say(f"Wrote {output} and {card_path(output)}")
    return output
