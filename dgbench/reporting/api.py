"""Reports as plain calls."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from dgbench.errors import require, unknown
from dgbench.keys import Request
from dgbench.reporting import accuracy, details, latex, render
from dgbench.reporting.data_notes import data_notes, has_uneven_classes
from dgbench.reporting.layout import Table
from dgbench.reporting.load import Results, load_records
from dgbench.reporting.sheet import Sheet, View, sheets_of
from dgbench.reporting.sites import sites
from dgbench.reporting.verdicts import against_baseline
from dgbench.reporting.where import Where
from dgbench.selection import kept
from dgbench.store import RESULTS_DIR, Record, gc_paused

# Each table of one sheet: the follow-up whose runs it shows, and its maker.
TABLES: dict[str, tuple[str | None, Callable[[Sheet, int, bool], Table | None]]] = {
    "generalization": (None, accuracy.per_dataset),
    "comparison": (None, lambda sheet, ddof, published: against_baseline(sheet)),
    "metrics": (None, lambda sheet, ddof, published: details.metrics(sheet, ddof)),
    "sites": (None, lambda sheet, ddof, published: sites(sheet)),
    "hyperparameters": (None, lambda sheet, ddof, published: details.hyperparameters(sheet)),
    "time": (None, lambda sheet, ddof, published: details.time(sheet)),
    "adaptation": ("adapt", accuracy.per_dataset),
    "robustness": ("attack", accuracy.per_dataset),
}
NAMES = ("summary", *TABLES)
USUAL = ("generalization", "comparison", "summary", "adaptation", "robustness")
ON_THE_PAGE = (*USUAL, "metrics", "hyperparameters", "time")
MOST_INTERVALS = 24  # cells; past this, the table of sites must be asked for
RENDERERS = {"text": render.to_text, "markdown": render.to_markdown, "latex": latex.to_latex}
Sections = list[tuple[Sheet | None, list[Table]]]


def _wanted(sheet: Sheet, names: Sequence[str]) -> Sequence[str]:
    """Unless the reader named the tables, own data gets those that it calls for."""
    if names is not USUAL and names is not ON_THE_PAGE:
        return names
    more = {
        "metrics": has_uneven_classes(sheet) and sheet.metric == "accuracy",
        "sites": sheet.own_data and not sheet.many and len(sheet.rows) * len(sheet.columns) <= MOST_INTERVALS,
    }
    return [*names, *(name for name, applies in more.items() if applies and name not in names)]


def _sections(sheets: list[Sheet], names: Sequence[str], ddof: int = 1, published: bool = False) -> Sections:
    for name in names:
        if name not in NAMES:
            raise unknown("table", name, NAMES)
    sections: Sections = []
    for sheet in sheets:
        wanted = _wanted(sheet, names)
        makers = [TABLES[name][1] for name in wanted if name in TABLES and TABLES[name][0] == sheet.followup]
        if tables := [table for make in makers if (table := make(sheet, ddof, published))]:
            tables[0].notes += data_notes(sheet)
            sections.append((sheet, tables))
    if "summary" in names:
        sections += [(None, [table]) for table in accuracy.across_datasets([s for s in sheets if not s.followup], ddof)]
    return sections


def _frame(sections: Sections) -> pd.DataFrame:
    tables = [table for _, tables in sections for table in tables]
    return pd.DataFrame([entry | {"notes": " ".join(table.notes)} for table in tables for entry in table.data])


@gc_paused()
def table(
    results: Results = RESULTS_DIR,
    name: str = "generalization",
    selection: str | None = None,
    ddof: int = 1,
    tune: str | Sequence[str] = (),
    *,
    where: Where | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    margin: float | None = None,
) -> pd.DataFrame:
    """What `dgbench report --format csv --table NAME` writes."""
    view = View(selection=selection, tune=tune, metric=metric, baseline=baseline, margin=margin)
    return _frame(_sections(sheets_of(load_records(results, where), view), [name], ddof))


def select(
    results: Results = RESULTS_DIR,
    selection: str | None = None,
    tune: str | Sequence[str] = (),
    *,
    where: Where | None = None,
) -> pd.DataFrame:
    """The run and step that the rule chooses for each row, target and seed."""
    return table(results, "hyperparameters", selection, tune=tune, where=where)


@gc_paused()
def report(
    results: Results = RESULTS_DIR,
    selection: str | None = None,
    format: str = "text",
    tables: Sequence[str] | None = None,
    ddof: int = 1,
    tune: str | Sequence[str] = (),
    published: bool = False,
    figures: str | Path | None = None,
    *,
    where: Where | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    margin: float | None = None,
) -> str:
    """What `dgbench report` writes."""
    if format not in (formats := (*RENDERERS, "csv", "html")):
        raise unknown("format", format, formats)
    names = tables or {"csv": ["generalization"], "html": ON_THE_PAGE}.get(format, USUAL)
    require(format != "csv" or len(names) == 1, "a CSV file holds one table")
    view = View(selection=selection, tune=tune, metric=metric, baseline=baseline, margin=margin)
    sheets = sheets_of(load_records(results, where), view)
    if selection == "oracle":
        records = [record for sheet in sheets for row in sheet.rows for record in row.records]
        whole = [record.run.values.get("whole_target") for record in records]
        require(
            not whole or not all(whole),
            "the oracle rule needs a validation part of the target, and this protocol has none",
        )
    sections = _sections(sheets, names, ddof, published)
    require(sections, f"these runs give no {' or '.join(tables or ['generalization'])} table")
    if figures or format == "html":
        from dgbench.reporting import page  # matplotlib is slow to import

        if figures:
            page.save_figures([sheet for sheet, _ in sections if sheet], Path(figures))
        if format == "html":
            return page.to_html(sections)
    if format == "csv":
        return render.to_csv(_frame(sections))
    preamble = "% Needs \\usepackage{booktabs}\n" if format == "latex" else ""
    return preamble + "\n".join(RENDERERS[format](table) for _, tables in sections for table in tables)


def closing_tables(records: list[Record], request: Request) -> str:
    """What a study prints at its end: its own runs, under the rule that was asked for."""
    if not any(record.finished for record in records):
        return ""
    sections = _sections(sheets_of(records, View.of_study(request)), USUAL)
    blocks = [render.to_text(table) for _, tables in sections for table in tables]
    for record in (record for record in records if record.finished and not record.run.tested):
        if choice := kept(record):
            blocks.append(
                f"{record.run}: {choice.score:.1%} on source validation at step {choice.step}, in {record.folder}\n"
            )
    return "".join(f"\n{block}" for block in blocks)
