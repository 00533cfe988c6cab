"""A trainer with its usual observers, started afresh or from its checkpoint."""

from collections.abc import Sequence

from dgbench.errors import describe
from dgbench.observers.checkpoints import Checkpoints
from dgbench.observers.progress import Progress
from dgbench.observers.recorder import Recorder
from dgbench.progress import say
from dgbench.store import Record
from dgbench.training.setup import Setup
from dgbench.training.trainer import Observer, Trainer


class Session:
    def __init__(self, record: Record, keep_step: int | None = None) -> None:
        self.record, self.keep_step = record, keep_step
        self._start()

    def _start(self) -> None:
        self.trainer = Trainer(Setup(self.record.run))
        self.recorder = Recorder(self.record, self.trainer.setup, keep_step=self.keep_step)
        self.checkpoints = Checkpoints(self.trainer, self.recorder)

    def resume(self) -> None:
        """A run is a function of its seed, so starting again loses only time."""
        try:
            self.checkpoints.resume()
        except Exception as error:
            say(
                f"warning: {self.record.run} starts again, since its checkpoint cannot be used: {describe(error)[:300]}"
            )
            self._start()

    def train(self, until: int | None = None, others: Sequence[Observer] = ()) -> None:
        self.trainer.train([self.recorder, *others, self.checkpoints, Progress()], until)

    def finish(self) -> None:
        self.recorder.finish()
        self.checkpoints.remove()
