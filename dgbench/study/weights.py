"""The weights of a finished run, trained again if it did not keep them or they are damaged."""

import shutil

from dgbench import code, store
from dgbench.datasets.dataset import cast_of, dataset_of
from dgbench.errors import UserError, require
from dgbench.keys import Request
from dgbench.progress import say
from dgbench.run import DATA_VERSION, Run
from dgbench.selection import Choice
from dgbench.study.session import Session
from dgbench.training.state import DamagedWeights, Weights, read_weights, save_weights


def weights_of(choice: Choice, request: Request) -> Weights:
    """`request` says where the data is now. The run's record stays as it is."""
    record = choice.record
    path, damaged = record.weights(choice.step), False
    if path.exists():  # checked first without the lock, which a read-only folder would refuse
        try:
            return read_weights(path)
        except DamagedWeights as error:
            say(f"warning: {error}")
            damaged = True
    record.folder.mkdir(parents=True, exist_ok=True)
    with store.lock(record.folder):
        if damaged or not path.exists():
            _repeat(choice, record.run.requested(request))
    return read_weights(path)


def _require_repeatable(run: Run) -> None:
    code.require_unchanged(run.components.values())
    try:
        dataset, cast = dataset_of(run), cast_of(run)
    except UserError as error:
        raise UserError(f"{error}. If the data that it had lies elsewhere, give dataset.path= or data_dir=") from error
    revised = dataset.is_revised(cast.official) or dataset.fold_is_revised(cast)
    require(
        DATA_VERSION in run.values or not revised, f"{run} was split or read in a way that has been mended; train anew"
    )


def _repeat(choice: Choice, run: Run) -> None:
    record, step = choice.record, choice.step
    say(f"Repeating {run} up to step {step}, for its weights")
    _require_repeatable(run)
    session = Session(store.Record(run, record.folder / f"repeat-{step}"), keep_step=step)
    session.resume()
    session.train(until=step + 1)
    if session.recorder.best is None:
        raise UserError(f"{run} diverged when it was repeated")
    if session.record.accuracy[-1] != record.accuracy[choice.evaluation]:
        say("warning: the repeat's accuracies differ from the record's; the device or thread count may have changed")
    save_weights(record.weights(step), session.recorder.best[1])
    shutil.rmtree(session.record.folder, ignore_errors=True)
