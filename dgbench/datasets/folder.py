"""Listing a tree of DIR/<domain>/<class>/<image>."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dgbench.datasets.images import SUFFIXES
from dgbench.errors import require, some
from dgbench.progress import say

# Some copies have a level of these between domain and class.
PARTS = {"train": "in", "val": "out", "crossval": "out", "test": "test", "full": ""}


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def image_files(
    root: str, below: tuple[str, ...] = (), above: frozenset[str] = frozenset()
) -> Iterator[tuple[str, ...]]:
    """The path of each image under `root`, as its parts. Links are followed, but not in circles."""
    folder = os.path.join(root, *below)
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if _is_clutter(entry.name):
                continue
            if entry.is_dir():
                yield from image_files(root, (*below, entry.name), above | {real})
            elif entry.name.lower().endswith(SUFFIXES):
                yield (*below, entry.name)


def list_folder(path: str) -> pd.DataFrame:
    require(Path(path).is_dir(), f"{path} is not a folder")
    found = list(image_files(path))
    garbled = [ascii(name) for parts in found if re.search("[\udc80-\udcff]", name := os.path.join(*parts))]
    require(not garbled, f"these names are not valid UTF-8; rename them: {some(garbled)}")
    files = [parts for parts in found if len(parts) >= 3]
    require(files, f"{path} has no images at <domain>/<class>/<image>")
    if loose := [os.path.join(*parts) for parts in found if len(parts) < 3]:
        say(f"warning: images outside a class folder are left out: {some(loose)}")
    classed = {parts[0] for parts in files if len(parts) < 4 or parts[1].lower() not in PARTS}
    whole = {parts[0] for parts in files if parts[1].lower() == "full"}
    rows = []
    for parts in files:
        domain, *rest = parts
        part = "" if domain in classed else rest.pop(0).lower()
        if part and part != "full" and domain in whole:
            continue
        rows.append((os.path.join(path, *parts), domain, rest[0], PARTS.get(part, ""), "/".join(rest[1:])))
    return pd.DataFrame(rows, columns=["path", "domain", "label", "part", "file"])
