"""One HTML page with everything in it, and the figures as PDF."""

import base64
import io
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context

from dgbench.files import atomic
from dgbench.progress import count, say
from dgbench.reporting.behind import behind
from dgbench.reporting.figures import STYLE, figures
from dgbench.reporting.layout import Table
from dgbench.reporting.sheet import Sheet


def _inline_figures(sheet: Sheet) -> list[tuple[str, str]]:
    result = []
    with rc_context(STYLE):
        for name, figure in figures(sheet):
            figure.savefig(buffer := io.BytesIO(), format="svg")
            result.append((name, base64.b64encode(buffer.getvalue()).decode()))
    return result


def to_html(sections: list[tuple[Sheet | None, list[Table]]]) -> str:
    environment = Environment(loader=PackageLoader("dgbench.reporting", "."), autoescape=True, trim_blocks=True)
    content = [
        (tables, _inline_figures(sheet), {place: behind(sheet, *cell) for place, cell in tables[0].behind.items()})
        if sheet
        else (tables, [], {})
        for sheet, tables in sections
    ]
    return environment.get_template("page.html").render(sections=content)


def save_figures(sheets: list[Sheet], folder: Path) -> None:
    paths = set()
    with rc_context(STYLE):
        for sheet in sheets:
            sources = "chosen-sources" if sheet.columns[0].sources else ""
            metric = "" if sheet.chosen_by == "accuracy" else sheet.chosen_by
            sites = (*sheet.validation_sites, *sheet.test_sites)[:4]
            names = [*sheet.names.values(), sheet.rule, sheet.followup, sources, metric, *sites]
            stem = "-".join(filter(None, names)).replace("-dgbench", "")
            for name, figure in figures(sheet):
                paths.add(path := folder / (re.sub(r"[^\w-]", "_", f"{stem}-{name}") + ".pdf"))
                with atomic(path) as file:
                    figure.savefig(file, format="pdf", bbox_inches="tight")
    say(f"Wrote {count(len(paths), 'figure')} to {folder}")
