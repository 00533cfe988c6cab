"""Carrying out one run. Calling this again is always safe."""

import gc
import time
import traceback
from contextlib import suppress
from dataclasses import replace

from filelock import Timeout

from dgbench import components, store
from dgbench.errors import describe, require
from dgbench.files import remove_partials, write_bytes
from dgbench.progress import say
from dgbench.run import Run
from dgbench.selection import kept
from dgbench.study.expand import needs_work
from dgbench.study.followup import run_followup
from dgbench.training.trainer import Trainer
from dgbench.training.weights import ensure_weights

TRACEBACK = "error.txt"


def execute(run: Run, wait: bool = False) -> store.Record:
    """Do what is left of a run. If another process has it, leave it to that one, or `wait` for it.

    A failure is recorded, not raised.
    """
    start = time.monotonic()
    run.folder.mkdir(parents=True, exist_ok=True)
    try:
        # Long enough to outlast `dgbench status`, which holds a lock for an instant to test it.
        with store.lock(run.folder, timeout=-1 if wait else 0.2):
            record = store.find(run)
            if not record.finished:
                record = _attempt(run)
    except Timeout:
        return replace(store.find(run), state="running")
    if record.finished and needs_work(record, run) and (choice := kept(record)):
        try:
            ensure_weights(choice, run.request)
        except Exception as error:
            say(f"{run}: {describe(error)}")
    if time.monotonic() - start > 5:
        gc.collect()  # a large model must leave its device before the next arrives; for small ones this costs too much
    return record


def _attempt(run: Run) -> store.Record:
    record = store.Record(run, run.folder, "running")
    try:
        remove_partials(run.folder)
        (run.folder / TRACEBACK).unlink(missing_ok=True)
        record.save()
        components.require_unchanged(run.settings)
        if run.followup:
            _run_on_source_model(record)
        else:
            trainer = Trainer(record)
            trainer.resume()
            trainer.train()
            trainer.finish()
    except Exception as error:
        record.state, record.cause = "failed", describe(error)
        with suppress(OSError):  # the disk may be what failed
            record.save()
            write_bytes(run.folder / TRACEBACK, traceback.format_exc().encode())
    return record


def _run_on_source_model(record: store.Record) -> None:
    request = record.run.request | {"keep_weights": True}
    source = execute(replace(record.run.source_run, request=request), wait=True)
    require(source.finished, f"the source model failed: {source.cause}")
    if choice := kept(source):
        run_followup(record, ensure_weights(choice, request))
    else:
        record.state, record.cause = "diverged", "the source model diverged"
        record.save()
