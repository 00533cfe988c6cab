"""The interface of a launcher, which `hydra/launcher=NAME` chooses."""

from collections.abc import Callable, Sequence
from pathlib import Path

Job = Callable[[], None]  # can be pickled


class Launcher:
    remote = False  # whether jobs run on other machines, which give each job its own GPU

    def most_jobs(self) -> int:
        """How many can be handed over at once."""
        raise NotImplementedError

    def launch(self, jobs: Sequence[Job], folder: Path) -> bool:
        """Wait for them all. Returns whether one crashed, as against ending or being cancelled. Logs go to `folder`."""
        raise NotImplementedError
