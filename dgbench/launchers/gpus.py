"""Sharing this machine's GPUs among processes."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path

from filelock import Timeout

from dgbench.files import locked


@contextmanager
def free_gpu(locks: Path, count: int, seats: int = 1) -> Iterator[int]:
    """Wait until one of the visible GPUs has a free seat, and hold that. Every GPU fills before one is shared."""
    visible = os.getenv("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    locks.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        while (index := _take_one(locks, names, seats, held)) is None:
            time.sleep(0.5)
        yield index


def _take_one(locks: Path, names: list[str], seats: int, held: ExitStack) -> int | None:
    for seat, (index, name) in product(range(seats), enumerate(names)):
        with suppress(Timeout):
            card = name.strip().replace("/", "-")
            held.enter_context(locked(locks / f"{socket.gethostname()}-{card}-{seat}.lock", 0))
            return index
    return None
