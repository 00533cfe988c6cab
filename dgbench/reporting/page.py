"""One HTML page with everything in it, and the figures as PDF."""

import base64
import io
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context

from dgbench.files import atomic
from dgbench.progress import count, say
from dgbench.reporting.cells import Sheet
from dgbench.reporting.figures import STYLE, figures
from dgbench.reporting.layout import Table


def _inline_figures(sheet: Sheet) -> list[tuple[str, str]]:
    result = []
    with rc_context(STYLE):
        for name, figure in figures(sheet):
            figure.savefig(buffer := io.BytesIO(), format="svg")
            result.append((name, base64.b64encode(buffer.getvalue()).decode()))
    return result


def to_html(sections: list[tuple[Sheet | None, list[Table]]]) -> str:
    environment = Environment(loader=PackageLoader("dgbench.reporting", "."), autoescape=True, trim_blocks=True)
    content = [(tables, _inline_figures(sheet) if sheet else []) for sheet, tables in sections]
    return environment.get_template("page.html").render(sections=content)


def save_figures(sheets: list[Sheet], folder: Path) -> None:
    paths = set()
    with rc_context(STYLE):
        for sheet in sheets:
            sources = "chosen-sources" if sheet.columns[0].sources else ""
            stem = "-".join(filter(None, [*sheet.names.values(), sheet.rule, sheet.followup, sources])).replace(
                "-dgbench", ""
            )
            for name, figure in figures(sheet):
                paths.add(path := folder / (re.sub(r"[^\w-]", "_", f"{stem}-{name}") + ".pdf"))
                with atomic(path) as file:
                    figure.savefig(file, format="pdf", bbox_inches="tight")
    say(f"Wrote {count(len(paths), 'figure')} to {folder}")
