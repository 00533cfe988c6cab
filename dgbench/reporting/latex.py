"""Tables as LaTeX floats that fit one column and one page of a two-column paper, with no package but booktabs."""

import math
import re

from dgbench.reporting.layout import Table
from dgbench.reporting.published import title_of

ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", "\n": " "},
    **{"±": r"$\pm$", "→": r"$\rightarrow$", "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "–": "--"},
    **{"↑": r"$\uparrow$", "↓": r"$\downarrow$", "≈": r"$\approx$", "\0": r"\hspace{0pt}", "\1": "{}"},
}
MARKS = {"better": r"$^\uparrow$", "worse": r"$^\downarrow$", "equivalent": r"$^\approx$"}
NUMBER = re.compile(r"(\d+\.\d)(?: ± (\d+\.\d))?(?: ([†‡§*]+))?")
# In points, for \scriptsize in Computer Modern, which is wider than Times.
COLUMN, GAP, WIDEST_LABEL, WIDEST_TEXT, LINES = 228, 3, 66, 100, 46
LETTER, CAPITAL, NARROW, TINY = 4.3, 6.3, 2.6, 3.5
LONGEST_WORD = 12  # characters


def escaped(text: str, longest: int = 0) -> str:
    """A word of more than `longest` characters may break anywhere."""
    if longest:
        text = re.sub(rf"\S{{{longest + 1},}}", lambda word: "\0".join(word[0]), text)
    return "".join(ESCAPES.get(character, character) for character in text.replace("--", "-\1-"))


def _width(text: str) -> float:
    if number := NUMBER.fullmatch(text):
        small = len(number[2] or "") + len(number[3] or "")
        return LETTER * len(number[1]) + TINY * small + (3.5 if number[2] else 0)
    return sum(CAPITAL if c.isupper() or c in "mw%+=#&<>→" else NARROW if c in " .,()[]ijlft" else LETTER for c in text)


def _header_lines(text: str) -> list[str]:
    """A heading is stacked, so that it is no wider than the numbers under it."""
    lines: list[str] = []
    for word in re.findall(rf"[^\s_]{{1,{LONGEST_WORD}}}_?|_", text):
        joins = lines and not lines[-1].endswith("_") and _width(f"{lines[-1]} {word}") < 40
        lines[-1:] = [f"{lines[-1]} {word}"] if joins else [*lines[-1:], word]
    return lines or [""]


def _cell(table: Table, row: int, column: int, text: str, wraps: bool) -> str:
    number = NUMBER.fullmatch(text) if column >= table.labels else None
    result = number[1] if number else escaped(text, LONGEST_WORD if wraps else 0)
    result = rf"\textbf{{{result}}}" if (row, column) in table.bold else result
    if number and (number[2] or number[3]):
        result += rf"{{\tiny{escaped(('±' + number[2] if number[2] else '') + (number[3] or ''))}}}"
    result += MARKS.get(table.verdicts.get((row, column), ""), "")
    return rf"\raggedright {result}" if wraps else result


def _groups(widths: list[float], labels: int) -> list[list[int]]:
    """The columns of each float. Those that do not fit go on in another, beside the labels again."""
    kept = list(range(labels)) if sum(widths[:labels]) < COLUMN * 0.6 else [0]
    groups = [list(kept)]
    for column in range(len(kept), len(widths)):
        if groups[-1] != kept and sum(widths[n] + GAP for n in (*groups[-1], column)) > COLUMN + GAP:
            groups.append(list(kept))
        groups[-1].append(column)
    return groups


def _pages(heights: list[int]) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    for row, height in enumerate(heights):
        if sum(heights[n] for n in pages[-1]) + height > LINES:
            pages.append([])
        pages[-1].append(row)
    return pages


def to_latex(table: Table) -> str:
    """Floats to \\input into a document that loads booktabs."""
    count = len(table.header) - (table.header[-1] == "Command")  # far too wide for a page
    body = [[title_of(line[0]), *line[1:count]] for line in table.body]
    header = [_header_lines(text) for text in table.header[:count]]
    marked = {column for (_, column), verdict in table.verdicts.items() if verdict in MARKS}
    natural = [
        max(*map(_width, header[n]), *(_width(line[n]) + 6 * (n in marked) for line in body), 0) for n in range(count)
    ]
    widths = [min(width, WIDEST_TEXT if n else WIDEST_LABEL) for n, width in enumerate(natural)]
    wraps = [width < whole for width, whole in zip(widths, natural, strict=True)]
    heights = [
        max(math.ceil(1.2 * _width(line[n]) / widths[n]) if wraps[n] else 1 for n in range(count)) for line in body
    ]
    caption = f"{table.title}. {table.caption}" + (f" {table.legend}" if table.verdicts else "")
    parts = [(columns, rows) for columns in _groups(widths, table.labels) for rows in _pages(heights)]
    floats = []
    for number, (columns, rows) in enumerate(parts):
        kinds = [
            f"p{{{widths[n]:.0f}pt}}" if wraps[n] else "l" if n < table.labels or n in marked else "c" for n in columns
        ]
        stacks = [r"\shortstack{" + r"\\".join(map(escaped, header[n])) + "}" for n in columns]
        lines = [" & ".join(_cell(table, row, n, body[row][n], wraps[n]) for n in columns) for row in rows]
        notes = escaped(" ".join(table.notes), 30) if number == len(parts) - 1 else ""
        floats += [
            r"\begin{table}[htbp]\raggedright",
            rf"\caption{{{escaped(f'{table.title} (continued).' if number else caption, 30)}}}",
            rf"\smallskip\centering\scriptsize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}",
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{''.join(kinds)}@{{}}}}",
            *(r"\toprule", " & ".join(stacks) + r" \\", r"\midrule"),
            *(rf"{line} \tabularnewline" if wraps[columns[-1]] else rf"{line} \\" for line in lines),
            *(r"\bottomrule", r"\end{tabular*}"),
            *([rf"\par\smallskip\raggedright {notes}\par"] if notes else []),
            r"\end{table}",
        ]
    return "\n".join(floats) + "\n"
