"""Writing files so that a reader sees all of one or none of it."""

import glob
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from dgbench.errors import require


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as file:
        file.write(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, separators=(",", ":")).encode())


def remove_partials(folder: Path, name: str = "") -> None:
    """Remove what killed writers left. The caller holds the lock that those writers held."""
    for path in folder.glob(f".{glob.escape(name)}*.partial"):
        path.unlink()


def build_once(path: Path, size: int, write: Callable[[BinaryIO], None]) -> None:
    """Build a cache file of about `size` bytes unless it exists. Of several processes, one builds and the rest wait."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        remove_partials(path.parent, path.name)
        free = shutil.disk_usage(path.parent).free
        require(
            size < free,
            f"the cache needs {human_size(size)} but {path.parent} has {human_size(free)} free; "
            "make room or set cache_dir",
        )
        with atomic(path) as file:
            write(file)


def human_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
