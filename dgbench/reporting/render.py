"""Tables as text, Markdown and CSV. Whatever a name holds, it stays text."""

import re
import textwrap

import pandas as pd

from dgbench.reporting.layout import Table


def to_csv(frame: pd.DataFrame) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run these as formulas. A signed number is none."""
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky and not re.fullmatch(r"[+-]\d+(\.\d+)?", str(value)) else value

    return frame.rename(columns=inert).map(inert).to_csv(index=False, lineterminator="\n")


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


def as_markdown(text: str) -> str:
    # An underscore inside a word is not emphasis, and stays readable unescaped.
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table) -> str:
    rule = [":--" if number < table.labels else "--:" for number in range(len(table.header))]
    lines = [list(map(as_markdown, line)) for line in table.body]
    for row, column in table.bold:
        lines[row][column] = f"**{lines[row][column]}**"
    lines = [list(map(as_markdown, table.header)), rule, *lines]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return (
        "\n\n".join([f"### {as_markdown(table.title)}", grid, *map(as_markdown, [table.caption, *table.notes])]) + "\n"
    )
