"""Processes on this machine. Each has an executor to itself, so that its death breaks no other's job."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from dgbench.errors import require


@dataclass
class Pool:
    """`hydra/launcher=joblib`, which only says how many workers there are."""

    n_jobs: int

    def __post_init__(self) -> None:
        require(self.n_jobs != 0, "hydra.launcher.n_jobs must not be 0")


def _serve(parent: int) -> None:
    """Ctrl-C is the parent's to handle, and a worker never outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def side_by_side(
    jobs: Sequence[Callable[[], Any]], workers: int, threads: int, tick: Callable[[list[int]], None]
) -> Generator[tuple[int, Any], None, None]:
    """Each job's number and result as it ends, or None if its process died. `tick` is told which are running."""
    environment = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
    waiting, executors = deque(enumerate(jobs)), list[ProcessPoolExecutor]()
    running: dict[Future, tuple[int, ProcessPoolExecutor]] = {}

    def start(executor: ProcessPoolExecutor | None) -> None:
        if waiting:
            if executor is None:
                executor = ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=environment)
                executors.append(executor)
            number, job = waiting.popleft()
            running[executor.submit(job)] = number, executor

    try:
        for _ in range(workers):
            start(None)
        while running:
            for future in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
                number, executor = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool | SystemExit)
                start(None if died else executor)
                yield number, None if died else future.result()
            tick([number for number, _ in running.values()])
    finally:
        with ThreadPoolExecutor(workers) as stopping:  # at the end, each may flush what its jobs wrote
            for executor in executors:
                stopping.submit(executor.shutdown, kill_workers=bool(running))
