"""The weights of a finished run, trained again if it did not keep them."""

import shutil
from dataclasses import replace
from pathlib import Path

from dgbench import store
from dgbench.errors import require
from dgbench.progress import say
from dgbench.selection import Choice
from dgbench.training.model import save_weights
from dgbench.training.trainer import Trainer


def ensure_weights(choice: Choice, request: dict) -> Path:
    """`request` says where the data is now. The run's record stays as it is."""
    record, step = choice.record, choice.step
    path = record.weights(step)
    if path.exists():  # checked first without the lock, which a read-only folder would refuse
        return path
    with store.lock(record.folder):
        if path.exists():
            return path
        say(f"Repeating {record.run} up to step {step}, for its weights")
        repeat = store.Record(replace(record.run, request=request), record.folder / f"repeat-{step}")
        trainer = Trainer(repeat, keep_step=step)
        trainer.resume()
        trainer.train(until=step + 1)
        require(trainer.best, f"{record.run} diverged when it was repeated")
        assert trainer.best is not None
        if repeat.accuracy[-1] != record.accuracy[choice.evaluation]:
            say(
                "warning: the repeat's accuracies differ from the record's; the device or thread count may have changed"
            )
        save_weights(path, trainer.best[1])
        shutil.rmtree(repeat.folder, ignore_errors=True)
    return path
