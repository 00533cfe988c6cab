"""Sharing this machine's GPUs among processes."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from dgbench.files import locked


@contextmanager
def free_gpu(locks: Path, count: int) -> Iterator[int]:
    """Wait until one of the visible GPUs has no other job, and hold it."""
    visible = os.getenv("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    locks.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        while (index := _take_one(locks, names, held)) is None:
            time.sleep(0.5)
        yield index


def _take_one(locks: Path, names: list[str], held: ExitStack) -> int | None:
    for index, name in enumerate(names):
        with suppress(Timeout):
            held.enter_context(locked(locks / f"{socket.gethostname()}-{name.strip().replace('/', '-')}.lock", 0))
            return index
    return None
