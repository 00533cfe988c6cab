"""Listing what the cache folder holds, and removing what nothing uses."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from filelock import Timeout

from dgbench.files import human_size, locked
from dgbench.shelf import LOCK, NOTE

DAY = 86_400  # seconds
SHELVED = ("images", "features")
OURS = re.compile(r"\.?[0-9a-f]{20}(-center_crop)?\.(bin|npz|keys|user)(\.\w+\.partial)?")  # nothing else is removed


class Item(NamedTuple):
    title: str
    files: list[Path]
    unused: str  # why; empty while it is in use

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def _why_unused(path: str | None, used: Path, days: float) -> str:
    if path and not Path(path).exists():
        return "its data is gone"
    age = (time.time() - used.stat().st_mtime) / DAY
    return f"last used {age:.0f} days ago" if age >= days else ""


def _of_shelf(folder: Path, days: float) -> list[Item]:
    """A file that several datasets use is listed once, under one that still needs it."""
    files, notes = {file for file in folder.iterdir() if OURS.fullmatch(file.name)}, []
    for file in sorted(folder.glob(f"*{NOTE}")):
        with suppress(orjson.JSONDecodeError):
            note = orjson.loads(file.read_bytes())
            notes.append((_why_unused(note["path"], file, days), file, note))
    items = []
    for unused, file, note in sorted(notes):
        own = [file, *(other for other in files if other.stem in note["packs"])]
        files -= set(own)
        items.append(Item(f"{note['name']}: {note['title']}", own, unused))
    if files:
        items.append(Item(f"{folder.parent.name}/{folder.name}", list(files), "of earlier data"))
    return items


def _loose(root: Path) -> list[Item]:
    surveys, old = (
        list(root.glob("surveys/*.json")),
        [file for kind in SHELVED for file in root.glob(f"{kind}/*") if OURS.fullmatch(file.name) and file.is_file()],
    )
    items = [Item("checks of image files", surveys, ""), Item("images and features", old, "of an earlier release")]
    return [item for item in items if item.files]


def caches(root: Path, clean: bool, days: float) -> str:
    """A line for each cache. With `clean`, the unused ones are removed."""
    lines, sizes = [], {True: 0, False: 0}

    def handle(items: list[Item]) -> None:
        for item in items:
            sizes[bool(item.unused)] += (size := item.size)
            remark = f"  ({'removed' if clean else 'unused'}: {item.unused})" if item.unused else ""
            lines.append(f"{human_size(size):>10}  {item.title}{remark}")
            for file in item.files if clean and item.unused else ():
                file.unlink()

    for folder in sorted(folder for kind in SHELVED for folder in root.glob(f"{kind}/*") if folder.is_dir()):
        try:
            with locked(folder / LOCK, timeout=0):
                handle(_of_shelf(folder, days))
        except Timeout:
            lines.append(f"{'':>10}  {folder} is being built")
    handle(_loose(root))
    fate = "removed" if clean else "unused, which --clean removes"
    return "\n".join([*lines, f"{root}: {human_size(sizes[False])} in use, {human_size(sizes[True])} {fate}"])
