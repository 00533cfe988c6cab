"""What each image file holds: its digest, shape and damage. Remembered until the file changes."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import UnidentifiedImageError

from dgbench.datasets.images import as_shown, decoding, in_threads, open_image
from dgbench.files import write_json
from dgbench.hashing import digest, digest_bytes
from dgbench.progress import bar


class Facts(NamedTuple):
    content: str = ""
    mode: str = ""
    fault: str = ""  # why the file cannot be used
    truncated: bool = False


def _inspect(path: str) -> Facts:
    try:
        data = Path(path).read_bytes()
        if not data:
            return Facts(fault="empty file")
        image = open_image(data)
        mode = image.mode
        image.draft(None, (8, 8))  # a JPEG is still read to its end, at a fraction of the cost
        as_shown(image)
        return Facts(digest_bytes(data), mode)
    except UnidentifiedImageError:
        return Facts(fault="not an image in a format that dgbench reads")
    except Exception as error:  # Pillow's decoders raise many kinds
        return Facts(fault=getattr(error, "strerror", None) or str(error))


def inspect_files(paths: list[str]) -> list[Facts]:
    with decoding(truncated=False):
        facts = list(bar(in_threads(_inspect, paths), "checking images", total=len(paths)))
    with decoding(truncated=True):
        for index, found in enumerate(facts):
            if "truncated" in found.fault.lower() and not (again := _inspect(paths[index])).fault:
                facts[index] = again._replace(truncated=True)
    return facts


def _stamp(path: str) -> list[int]:
    # The change time gives away an edit that kept the size and the modification time.
    with suppress(OSError):
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return []


def survey(paths: list[str], place: str, cache_dir: Path) -> pd.DataFrame:
    """A row of `Facts` per path."""
    memo = cache_dir / "surveys" / f"{digest([place, 1])}.json"
    known = json.loads(memo.read_bytes()) if memo.exists() else {}
    stamps = {path: _stamp(path) for path in paths}
    entries = {path: known[path] for path, stamp in stamps.items() if path in known and known[path][0] == stamp}
    stale = [path for path in stamps if path not in entries]
    if stale:
        entries |= {path: (stamps[path], facts) for path, facts in zip(stale, inspect_files(stale), strict=True)}
        write_json(memo, {path: entry for path, entry in entries.items() if not Facts(*entry[1]).fault})
    return pd.DataFrame([entries[path][1] for path in paths], columns=Facts._fields)
