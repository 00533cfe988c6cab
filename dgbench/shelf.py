"""A cache that grows. Entries lie in packs that never change, so new images cost only their own entries.

A pack is NAME.SUFFIX, with its entries' keys in NAME.keys. Each dataset leaves a note of the packs that it last used.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from dgbench.errors import require
from dgbench.files import atomic, human_size, locked, remove_partials, write_bytes, write_json
from dgbench.hashing import digest, digest_bytes

KEYS, NOTE, LOCK = ".keys", ".user", ".lock"


class User(NamedTuple):
    name: str
    path: str | None  # of its data


class Places(NamedTuple):
    packs: list[Path]
    pack: np.ndarray  # for each key; -1 where there is no entry
    position: np.ndarray  # within that pack


class Shelf:
    def __init__(self, folder: Path, suffix: str, title: str) -> None:
        self.folder, self.suffix, self.title = folder, suffix, title

    def places(self, keys: list[str]) -> Places:
        found = Places([], np.full(len(keys), -1), np.zeros(len(keys), int))
        for index in sorted(self.folder.glob(f"*{KEYS}"), key=lambda path: path.stat().st_mtime_ns):
            if not len(wanted := np.flatnonzero(found.pack < 0)):
                break
            text, pack = index.read_bytes(), index.with_suffix(self.suffix)
            if digest_bytes(text) == index.stem and pack.exists():
                positions = {key: position for position, key in enumerate(text.decode().split())}
                if rows := [row for row in wanted.tolist() if keys[row] in positions]:
                    found.pack[rows], found.position[rows] = len(found.packs), [positions[keys[row]] for row in rows]
                    found.packs.append(pack)
        return found

    def filled(self, keys: list[str], user: User, size: int, write: Callable[[BinaryIO, np.ndarray], None]) -> Places:
        """`write` puts the entries of some rows, of about `size` bytes each, in a new pack. Others wait for it."""
        if (found := self.places(keys)).pack.min() >= 0:
            return self._noted(user, found)
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / LOCK):
            lacking = np.flatnonzero(self.places(keys).pack < 0).tolist()
            if rows := sorted({keys[row]: row for row in lacking}.values()):
                remove_partials(self.folder)
                needed, free = len(rows) * size, shutil.disk_usage(self.folder).free
                require(
                    needed < free,
                    f"the cache needs {human_size(needed)} but {self.folder} has {human_size(free)} free; "
                    "make room or set cache_dir",
                )
                text = "\n".join(keys[row] for row in rows).encode()
                pack = self.folder / f"{digest_bytes(text)}{self.suffix}"
                with atomic(pack, durable=False) as file:
                    write(file, np.array(rows))
                write_bytes(pack.with_suffix(KEYS), text, durable=False)
            return self._noted(user, self.places(keys))

    def _noted(self, user: User, found: Places) -> Places:
        note = user._asdict() | {"title": self.title, "packs": [pack.stem for pack in found.packs]}
        with suppress(OSError):  # the cache may be someone else's
            write_json(self.folder / f"{digest(user)}{NOTE}", note, durable=False)
        return found
