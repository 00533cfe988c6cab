"""A run's progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from dgbench.progress import bar
from dgbench.training.evaluate import Score
from dgbench.training.trainer import Observer, Trainer


class Progress(Observer):
    @contextmanager
    def watching(self, trainer: Trainer, until: int) -> Iterator[None]:
        with bar(None, str(trainer.run), total=until, initial=trainer.step, unit="step") as self.bar:
            yield

    def on_evaluation(self, trainer: Trainer, scores: list[Score], terms: dict[str, float]) -> None:
        validation = fmean(result.accuracy for result in scores[: len(trainer.setup.fold.validation)])
        self.bar.set_postfix_str(f"validation {validation:.1%}", refresh=False)

    def on_step(self, trainer: Trainer) -> None:
        self.bar.update()
