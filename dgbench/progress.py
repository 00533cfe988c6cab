"""What dgbench says while it works. All of it goes to standard error."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed worker would leak


def say(message: str) -> None:
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)  # keeps the bars below it
    else:
        print(message, file=sys.stderr, flush=True)


class _LogBar(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            say(str(self))
        return False


def bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar. In a log file it is a plain line, at most one a minute."""
    if sys.stderr.isatty():
        return tqdm(items, desc=description, leave=False, delay=0.5, **options)
    return _LogBar(items, desc=description, leave=False, delay=60, mininterval=60, maxinterval=600, **options)


def human_time(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 90 else f"{seconds:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
