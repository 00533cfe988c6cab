"""Writing files so that a reader sees all of one or none of it, and locking them."""

import errno
import json
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

from filelock import FileLock

from dgbench.errors import UserError

DAMAGED = (ValueError, LookupError, EOFError, BadZipFile, zlib.error)  # what JSON, zip and NumPy readers raise


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """The operating system frees the lock when the process dies. Raises filelock.Timeout."""
    lock = FileLock(path, timeout=timeout, fallback_to_soft=False)  # a soft lock would outlive a killed job
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise UserError(
            f"the file system of {path.parent} has no flock, which dgbench needs; "
            "choose another folder, or on Lustre mount it with the flock option"
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Unless `durable`, a power cut may damage the file, so its readers must check it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, durable: bool = True) -> None:
    with atomic(path, durable) as file:
        file.write(data)


def write_json(path: Path, value: object, durable: bool = True) -> None:
    write_bytes(path, json.dumps(value, separators=(",", ":")).encode(), durable)


def remove_partials(folder: Path) -> None:
    """Remove what killed writers left. The caller holds the lock that those writers held."""
    for path in folder.glob(".*.partial"):
        path.unlink()


def human_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
