"""Listing images from a CSV or Excel file with columns for the path, domain and label, and maybe a group and split."""

import csv
import io
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from zipfile import is_zipfile

import pandas as pd
from charset_normalizer import from_bytes

from dgbench.datasets.names import SPLITS
from dgbench.errors import UserError, describe, require, some, unknown

REQUIRED = ("path", "domain", "label")
ROLES = (*REQUIRED, "group", "split")
MAX_MEGABYTES = 500
HEADER_LINES = 21  # the header lies within these

Lines = Iterator[tuple[int, list[str]]]  # cells, with their line's number


def _csv_lines(file: Path, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{file}, line {reader.line_num}: {error}") from error


def _readings(file: Path) -> list[Lines]:
    """One for each sheet, or for each separator. The right one is the one that yields the header."""
    require(file.is_file(), f"{file} is not a file")
    require(file.stat().st_size <= MAX_MEGABYTES * 1e6, f"{file} is larger than the limit of {MAX_MEGABYTES} MB")
    if is_zipfile(file):
        try:
            sheets = pd.read_excel(file, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
        except Exception as error:
            raise UserError(f"{file} is neither text nor an Excel workbook ({describe(error)})") from error
        return [enumerate(sheet.fillna("").map(str.strip).to_numpy().tolist(), 1) for sheet in sheets.values()]
    text = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    require(text is not None, f"{file} is not text; save it as CSV in UTF-8")
    return [_csv_lines(file, str(text), separator) for separator in ",;\t|"]


def _header_and_lines(file: Path, wanted: list[str]) -> tuple[list[str], Lines]:
    widest: list[str] = []
    for lines in _readings(file):
        for _, cells in islice(lines, HEADER_LINES):
            if set(wanted) <= {cell.lower() for cell in cells}:
                return cells, lines
            widest = max(widest, [cell[:40] for cell in cells if cell], key=len)
    raise UserError(
        f"{file} needs a header with the columns {', '.join(wanted)}; it has {some(widest, 12) or 'none'}. "
        "Name yours with 'dataset.columns={path:File,domain:Site,label:Class,group:Patient}'"
    )


def list_manifest(path: str, columns: dict[str, str | None] | None = None) -> pd.DataFrame:
    """`columns` gives the header of a role, where that is not the role's own name."""
    file = Path(path)
    require(isinstance(columns or {}, dict), "dataset.columns must be a mapping such as {path:File,domain:Site}")
    mapped = {role: str(name).strip().lower() for role, name in (columns or {}).items() if name is not None}
    for role in set(mapped) - set(ROLES):
        raise unknown("role in dataset.columns", role, ROLES)
    names = {role: role for role in ROLES if role in REQUIRED or role not in mapped.values()} | mapped
    shown, lines = _header_and_lines(file, [names[role] for role in ROLES if role in (*REQUIRED, *mapped)])
    header = [cell.lower() for cell in shown]
    names = {role: name for role, name in names.items() if name in header}
    for name in names.values():
        require(header.count(name) == 1, f"{file} has more than one column named {name}")
    examples = []
    for line, cells in lines:
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        require(not any(cells[len(header) :]), f"{file}, line {line}: more cells than the header has; quote the values")
        row = dict(zip(header, cells, strict=False))
        for role in REQUIRED:
            require(row.get(names[role]), f"{file}, line {line}: no {role}")
        examples.append([row.get(name, "") for name in names.values()])
    require(examples, f"{file} lists no images")
    table, root = pd.DataFrame(examples, columns=list(names)), str(file.parent)
    table["path"] = [
        os.path.normpath(os.path.join(root, os.path.expanduser(name.replace("\\", "/")))) for name in table.path
    ]
    repeated = table.path[table.path.duplicated()].unique()
    require(not len(repeated), f"{file} lists these more than once: {some(repeated)}")
    if "split" in names and (odd := set(table.split.str.lower()) - {"", *SPLITS}):
        require("split" not in mapped, f"{file}: a split must be train, val or test, not {some(sorted(odd))}")
        del names["split"], table["split"]
    if unused := [name for name in shown if name and name.lower() not in names.values()]:
        hint = "" if "group" in names else " (if one names a patient or a part, give 'dataset.columns={group:NAME}')"
        table.attrs["warnings"] = [f"unused columns: {some(unused, 12)}{hint}"]
    return table
