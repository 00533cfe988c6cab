"""Listing images from a CSV file with the columns path, domain, label and optionally group."""

import csv
import io
import os
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from dgbench.errors import UserError, require, some

REQUIRED = ("path", "domain", "label")
MAX_MEGABYTES = 500


def _rows(file: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and the rows below it with their line numbers."""
    require(file.is_file(), f"{file} is not a file")
    require(file.stat().st_size <= MAX_MEGABYTES * 1e6, f"{file} is larger than the limit of {MAX_MEGABYTES} MB")
    text = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    require(text is not None, f"{file} is not text; save it as CSV in UTF-8")
    for separator in ",;\t|":  # the right one is the one that yields the header
        reader = csv.reader(io.StringIO(str(text), newline=""), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                header = [cell.strip().lower() for cell in cells]
                if set(REQUIRED) <= set(header):
                    return header, [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                if reader.line_num > 20:
                    break
        except csv.Error as error:
            raise UserError(f"{file}, line {reader.line_num}: {error}") from error
    raise UserError(f"{file} needs a header with the columns path, domain and label; it begins {str(text)[:60]!r}")


def list_manifest(path: str) -> pd.DataFrame:
    file = Path(path)
    header, rows = _rows(file)
    columns = [name for name in (*REQUIRED, "group") if name in header]
    for name in columns:
        require(header.count(name) == 1, f"{file} has more than one column named {name}")
    examples = []
    for line, cells in rows:
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        require(not any(cells[len(header) :]), f"{file}, line {line}: more cells than the header has; quote the values")
        row = dict(zip(header, cells, strict=False))
        for name in REQUIRED:
            require(row.get(name), f"{file}, line {line}: no {name}")
        row["path"] = os.path.normpath(os.path.join(file.parent, os.path.expanduser(row["path"].replace("\\", "/"))))
        examples.append([row.get(name, "") for name in columns])
    require(examples, f"{file} lists no images")
    table = pd.DataFrame(examples, columns=columns)
    repeated = table.path[table.path.duplicated()].unique()
    require(not len(repeated), f"{file} lists these more than once: {some(repeated)}")
    return table
