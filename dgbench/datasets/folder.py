"""Listing a tree of DIR/<domain>/<class>/<image>."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dgbench.datasets.images import is_image
from dgbench.datasets.names import SPLITS, name_key
from dgbench.errors import require, some
from dgbench.progress import count

Parts = tuple[str, ...]  # of a path
CLUTTER = re.compile(r"\..*|__MACOSX|@eaDir|\$RECYCLE\.BIN")
CLUTTER_FILES = re.compile(r"thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.md|\.txt)?", re.IGNORECASE)
WHOLE = "full"  # Dassl's VLCS repeats its train and crossval folders in this one


class File(NamedTuple):
    parts: Parts
    split: str
    rest: Parts  # what is left of its path below the domain: at last, the class and what lies in it


def all_files(root: str, below: Parts = (), above: frozenset[str] = frozenset()) -> Iterator[Parts]:
    """The path of each file under `root`, less clutter. Links are followed, but not in circles."""
    folder = os.path.join(root, *below)
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if CLUTTER.fullmatch(entry.name):
                continue
            if entry.is_dir():
                yield from all_files(root, (*below, entry.name), above | {real})
            elif not CLUTTER_FILES.fullmatch(entry.name):
                yield (*below, entry.name)


def images_and_others(root: str) -> tuple[list[Parts], list[Parts]]:
    images: list[Parts] = []
    others: list[Parts] = []
    for parts in all_files(root):
        (images if is_image("/".join((root, *parts))) else others).append(parts)
    return images, others


def count_and_name(files: list[Parts], kind: str) -> str:
    return f"left out {count(len(files), 'file')} {kind}: {some(map(_printable, files))}"


def _printable(parts: Parts) -> str:
    return os.fsencode("/".join(parts)).decode(errors="replace")


def _without_split_level(files: list[File]) -> list[File]:
    """Unchanged, unless every file lies in a folder such as train or test with a class folder inside."""
    if others := [file.parts for file in files if len(file.rest) < 3 or file.rest[0].lower() not in (*SPLITS, WHOLE)]:
        splits = {SPLITS.get(file.rest[0].lower()) for file in files if len(file.rest) >= 3} - {None}
        odd = some(map(_printable, others))
        require(len(splits) < 2, f"beside folders such as train and test, these lie in no <split>/<class>: {odd}")
        return files
    named = [File(file.parts, SPLITS.get(file.rest[0].lower(), WHOLE), file.rest[1:]) for file in files]
    present = {file.split for file in named}
    if WHOLE not in present:
        return named
    if {"train", "val"} <= present:
        return [file for file in named if file.split != WHOLE]
    split = "train" if "test" in present else ""
    return [file._replace(split=split) for file in named if file.split == WHOLE] + [
        file for file in named if file.split == "test"
    ]


def _without_lone_level(files: list[File], classes: set[str]) -> list[File]:
    """Unchanged, unless all files lie in one folder, such as images, that is no class and has folders inside."""
    name = files[0].rest[0]
    if name_key(name) in classes or not all(len(file.rest) >= 3 and file.rest[0] == name for file in files):
        return files
    return [file._replace(rest=file.rest[1:]) for file in files]


def _by_domain(images: list[Parts]) -> dict[str, list[File]]:
    domains = defaultdict(list)
    splits_on_top = all(len(parts) >= 4 and parts[0].lower() in SPLITS for parts in images)
    for parts in images:
        split, (domain, *rest) = (SPLITS[parts[0].lower()], parts[1:]) if splits_on_top else ("", parts)
        domains[domain].append(File(parts, split, tuple(rest)))
    levels = [{file.rest[0] for file in files} for files in domains.values()]
    classes = {name_key(name) for names in levels if len(names) > 1 for name in names}
    for domain, files in domains.items():
        files = _without_lone_level(_without_split_level(files), classes)
        domains[domain] = _without_split_level(files)
    return domains


def list_folder(path: str) -> pd.DataFrame:
    require(Path(path).is_dir(), f"{path} is not a folder")
    images, others = images_and_others(path)
    garbled = [ascii(name) for parts in images if re.search("[\udc80-\udcff]", name := "/".join(parts))]
    require(not garbled, f"these names are not valid UTF-8; rename them: {some(garbled)}")
    domains = _by_domain([parts for parts in images if len(parts) >= 3])
    require(domains, f"{path} has no images at <domain>/<class>/<image>")
    rows = [
        (os.path.join(path, "/".join(file.parts)), domain, file.rest[0], file.split, "/".join(file.rest[1:]))
        for domain, files in domains.items()
        for file in files
    ]
    table = pd.DataFrame(rows, columns=["path", "domain", "label", "split", "file"])
    levels = {file.parts[: len(file.parts) - len(file.rest)] for files in domains.values() for file in files}
    in_classes = [parts for parts in others if any(parts[:depth] in levels for depth in range(1, len(parts) - 1))]
    left_out = {
        "outside a class folder": [parts for parts in images if len(parts) < 3],
        "that Pillow does not read": in_classes,
    }
    table.attrs["warnings"] = [count_and_name(files, kind) for kind, files in left_out.items() if files]
    table.attrs["left_out"] = [_printable((path, *parts)) for files in left_out.values() for parts in files]
    return table
