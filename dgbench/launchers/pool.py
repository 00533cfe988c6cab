"""Processes on this machine, through joblib."""

from collections.abc import Sequence
from pathlib import Path

from joblib import Parallel, delayed

from dgbench.errors import describe, require
from dgbench.launchers.base import Job, Launcher
from dgbench.progress import say


class Pool(Launcher):
    def __init__(self, n_jobs: int) -> None:
        require(n_jobs != 0, "hydra.launcher.n_jobs must not be 0")
        self.n_jobs = n_jobs

    def most_jobs(self) -> int:
        return 1000

    def launch(self, jobs: Sequence[Job], folder: Path) -> bool:
        try:
            Parallel(self.n_jobs, backend="loky")(delayed(job)() for job in jobs)
        except Exception as error:
            say(f"A process died: {describe(error)[:500]}")
            return True
        return False
