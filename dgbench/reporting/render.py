"""Tables as text, Markdown, CSV and LaTeX. Whatever a name holds, it stays text."""

import re
import textwrap
from collections.abc import Callable

import pandas as pd

from dgbench.reporting.layout import Table

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", "\n": " "},
    **{"±": r"$\pm$", "→": r"$\rightarrow$", "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "–": "--"},
}
LATEX_ROWS = 26  # per float, so that each fits a page


def to_csv(frame: pd.DataFrame) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run these as formulas. A signed number is none."""
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky and not re.fullmatch(r"[+-]\d+(\.\d+)?", str(value)) else value

    return frame.map(inert).to_csv(index=False, lineterminator="\n")


def to_text(table: Table) -> str:
    lines = [table.header, *table.body]
    if table.labels < len(table.header):  # marks hang outside the numbers
        hang = [max(len(_mark(line[column])) for line in lines) for column in range(len(table.header))]
        lines = [
            [cell + " " * (extra - len(_mark(cell))) for cell, extra in zip(line, hang, strict=True)] for line in lines
        ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = [
        "  ".join(
            (cell.ljust if number < table.labels else cell.rjust)(widths[number]) for number, cell in enumerate(line)
        )
        for line in lines
    ]
    notes = [textwrap.fill(note, 110, break_on_hyphens=False) for note in (table.caption, *table.notes)]
    return "\n".join([table.title, "", *(line.rstrip() for line in grid), "", *notes]) + "\n"


def _mark(cell: str) -> str:
    return match[0] if (match := re.search(r" [†‡§*]+$", cell)) else ""


def _styled(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold.format(escape(cell)) if (row, column) in table.bold else escape(cell) for column, cell in enumerate(line)]
        for row, line in enumerate(table.body)
    ]


def _markdown(text: str) -> str:
    # An underscore inside a word is not emphasis, and stays readable unescaped.
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table) -> str:
    rule = [":--" if number < table.labels else "--:" for number in range(len(table.header))]
    lines = [list(map(_markdown, table.header)), rule, *_styled(table, _markdown, "**{}**")]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"### {_markdown(table.title)}", grid, *map(_markdown, [table.caption, *table.notes])]) + "\n"


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text.replace("--", "-\0-")).replace("\0", "{}")


def to_latex(table: Table) -> str:
    """Floats to \\input into a document that loads booktabs."""
    header, body = list(map(_latex, table.header)), _styled(table, _latex, "\\textbf{{{}}}")
    if table.header[-1] == "Command":  # far too wide for a page
        header, body = header[:-1], [line[:-1] for line in body]
    widths = [max(len(line[column]) for line in (table.header, *table.body)) for column in range(len(header))]
    size = "\\small" if sum(widths) < 70 else "\\scriptsize" if sum(widths) < 115 else "\\tiny"
    columns = "".join(
        "p{0.5\\linewidth}" if width > 45 else "l" if number < table.labels else "c"
        for number, width in enumerate(widths)
    )
    floats = []
    for start in range(0, max(1, len(body)), LATEX_ROWS):
        rows = [" & ".join(line) + r" \\" for line in (header, *body[start : start + LATEX_ROWS])]
        floats += [
            r"\begin{table}[htbp]",
            rf"\caption{{{_latex(f'{table.title}. {table.caption}')}}}",
            rf"\centering{size}\setlength{{\tabcolsep}}{{3pt}}\smallskip",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", rows[0], r"\midrule", *rows[1:], r"\bottomrule"),
            r"\end{tabular}",
            *([rf"\par\smallskip\raggedright\scriptsize {_latex(' '.join(table.notes))}\par"] if table.notes else []),
            r"\end{table}",
        ]
    return "\n".join(floats) + "\n"
