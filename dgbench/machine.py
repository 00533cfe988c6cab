"""How much of this machine the process may use."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import loky
import psutil

CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def _numbers(*texts: str | None) -> list[int]:
    return [int(text) for text in texts if text and text.strip().isdecimal() and int(text)]


def cores() -> int:
    """loky knows of affinity and cgroups. A SLURM may be set up to enforce neither."""
    return min([loky.cpu_count(), *_numbers(os.getenv("SLURM_CPUS_PER_TASK") or os.getenv("SLURM_CPUS_ON_NODE"))])


def free_memory() -> int:
    """In bytes."""
    limits = _numbers(*(path.read_text() for path in CGROUP_LIMITS if path.exists()))
    limits += [megabytes << 20 for megabytes in _numbers(os.getenv("SLURM_MEM_PER_NODE"))]
    limits += [cores() * megabytes << 20 for megabytes in _numbers(os.getenv("SLURM_MEM_PER_CPU"))]
    return min([psutil.virtual_memory().available, *(limit - own_memory() for limit in limits)])


def own_memory() -> int:
    return psutil.Process().memory_info().rss


def ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """An ordered map on other threads, which stay a few items ahead of the reader."""
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
