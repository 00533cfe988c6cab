"""Tables as LaTeX floats that fit one column and one page of a two-column paper, with no package but booktabs."""

import math
import re

from dgbench.reporting.layout import Table
from dgbench.reporting.published import DATA_TITLES, title_of

ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", "\n": " "},
    **{"±": r"$\pm$", "→": r"$\rightarrow$", "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "–": "--"},
    **{"↑": r"$\uparrow$", "↓": r"$\downarrow$", "≈": r"$\approx$", "\0": r"\penalty200{}", "\1": "{}"},
}
MARKS = {"better": r"$^\uparrow$", "worse": r"$^\downarrow$", "equivalent": r"$^\approx$"}
NOT_ON_PAPER = ("Command", "Detectable", "Seeds needed")  # last columns, which serve the author alone
NUMBER = re.compile(r"(\d+\.\d)(?: ± (\d+\.\d))?(?: ([†‡§*]+))?")
# In points, for \scriptsize in Computer Modern, which is wider than Times.
COLUMN, GAP, NARROWEST_LABEL, WIDEST_TEXT, LINES = 229, 2, 40, 100, 52
DIGIT, LETTER, CAPITAL, NARROW, TINY = 4.0, 4.2, 6.0, 2.6, 3.5
LONGEST_WORD = 12  # characters, in a heading


def escaped(text: str, room: float = math.inf) -> str:
    """A word that is wider than `room` may break anywhere."""
    text = re.sub(r"\S+", lambda word: "\0".join(word[0]) if _width(word[0]) > room else word[0], text)
    return "".join(ESCAPES.get(character, character) for character in text.replace("--", "-\1-"))


def _width(text: str) -> float:
    if number := NUMBER.fullmatch(text):
        return DIGIT * len(number[1]) - 1.5 + TINY * (len(number[2] or "") + len(number[3] or "") + bool(number[2]))
    wide = "mw%+=#&<>→"
    return sum(CAPITAL if c.isupper() or c in wide else NARROW if c in " .,()[]ijlft-" else LETTER for c in text)


def _header_lines(text: str) -> list[str]:
    """A heading is stacked, so that it is no wider than the numbers under it."""
    lines: list[str] = []
    for word in re.findall(rf"[^\s_]{{1,{LONGEST_WORD}}}_?|_", text):
        joins = lines and not lines[-1].endswith("_") and _width(f"{lines[-1]} {word}") < 40
        lines[-1:] = [f"{lines[-1]} {word}"] if joins else [*lines[-1:], word]
    return lines or [""]


def _cell(table: Table, row: int, column: int, text: str, room: float) -> str:
    number = NUMBER.fullmatch(text) if column >= table.labels else None
    result = number[1] if number else escaped(text, room)
    result = re.sub(r"-(?=\d)", "$-$", result) if column >= table.labels and text.startswith(("+", "-")) else result
    result = rf"\textbf{{{result}}}" if (row, column) in table.bold else result
    if number and (number[2] or number[3]):
        result += rf"{{\tiny{escaped(('±' + number[2] if number[2] else '') + (number[3] or ''))}}}"
    result += MARKS.get(table.verdicts.get((row, column), ""), "")
    return rf"\raggedright {result}" if room < math.inf else result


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
    count = sum(name not in NOT_ON_PAPER for name in table.header)
    remarks = " ".join(note for note in table.notes if not note.startswith(NOT_ON_PAPER))
    body = [[title_of(line[0]), *line[1:count]] for line in table.body]
    header = [_header_lines(DATA_TITLES.get(text, text)) for text in table.header[:count]]
    marked = {column for (_, column), verdict in table.verdicts.items() if verdict in MARKS}
    more = [5.5 * (n in marked) + 2.3 * any(column == n for _, column in table.bold) for n in range(count)]
    cells = [max(_width(line[n]) + more[n] for line in [[""] * count, *body]) for n in range(count)]
    headings = [max(map(_width, lines)) for lines in header]
    tiny = sum(map(max, cells, headings)) - cells[0] + GAP * count > COLUMN - 1.2 * NARROWEST_LABEL
    natural = [max(cell, heading * (0.85 if tiny else 1)) for cell, heading in zip(cells, headings, strict=True)]
    widths = [min(width, WIDEST_TEXT) for width in natural]
    room = COLUMN - sum(width + GAP for width in widths[1:])  # the labels wrap, if that makes the rest fit
    widths[0] = min(widths[0], math.floor(room) if room >= NARROWEST_LABEL else 70)
    wraps = [width < whole for width, whole in zip(widths, natural, strict=True)]
    heights = [
        max(math.ceil(1.2 * _width(line[n]) / widths[n]) if wraps[n] else 1 for n in range(count)) for line in body
    ]
    title = re.sub(r"[^\s,]+(?=,)", lambda name: DATA_TITLES.get(name[0], name[0]), table.title)
    caption = f"{title}. {table.caption}" + (f" {table.legend}" if table.verdicts else "")
    parts = [(columns, rows) for columns in _groups(widths, table.labels) for rows in _pages(heights)]
    floats = []
    for number, (columns, rows) in enumerate(parts):
        kinds = [
            f"p{{{widths[n]:.0f}pt}}" if wraps[n] else "l" if n < table.labels or n in marked else "c" for n in columns
        ]
        opening = r"\tiny\shortstack{" if tiny else r"\shortstack{"
        stacks = [opening + r"\\".join(map(escaped, header[n])) + "}" for n in columns]
        lines = [
            " & ".join(_cell(table, row, n, body[row][n], widths[n] if wraps[n] else math.inf) for n in columns)
            for row in rows
        ]
        notes = escaped(remarks, COLUMN / 2) if number == len(parts) - 1 else ""
        floats += [
            r"\begin{table}[htbp]\raggedright",
            rf"\caption{{{escaped(f'{title} (continued).' if number else caption, COLUMN / 2)}}}",
            rf"\smallskip\centering\scriptsize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}",
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{''.join(kinds)}@{{}}}}",
            *(r"\toprule", " & ".join(stacks) + r" \\", r"\midrule"),
            *(rf"{line} \tabularnewline" if wraps[columns[-1]] else rf"{line} \\" for line in lines),
            *(r"\bottomrule", r"\end{tabular*}"),
            *([rf"\par\smallskip\raggedright {notes}\par"] if notes else []),
            r"\end{table}",
        ]
    return "\n".join(floats) + "\n"
