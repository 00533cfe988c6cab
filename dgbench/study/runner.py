"""Carrying out one run. Calling this again is always safe."""

import gc
import time
import traceback
from contextlib import suppress
from dataclasses import replace

from filelock import Timeout

from dgbench import code, store
from dgbench.errors import describe, require
from dgbench.failures import describe_with_line
from dgbench.files import remove_partials, write_bytes
from dgbench.observers.trackers import Tracker
from dgbench.progress import say
from dgbench.run import Run
from dgbench.selection import kept
from dgbench.study.callbacks import around_run
from dgbench.study.expand import needs_work
from dgbench.study.followup import run_followup
from dgbench.study.session import Session
from dgbench.study.weights import weights_of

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
                record = store.Record(run, run.folder, "running")
                with around_run(record, execute):
                    _attempt(record)
    except Timeout:
        return replace(store.find(run), state="running")
    if record.finished and needs_work(record, run) and (choice := kept(record)):
        try:
            weights_of(choice, run.request)
        except Exception as error:
            say(f"{run}: {describe(error)}")
    if time.monotonic() - start > 5:
        gc.collect()  # a large model must leave its device before the next arrives; for small ones this costs too much
    return record


def _attempt(record: store.Record) -> None:
    run = record.run
    try:
        remove_partials(run.folder)
        (run.folder / TRACEBACK).unlink(missing_ok=True)
        record.save()
        code.require_unchanged(run.components.values())
        (_follow_up if run.followup else _train)(record)
    except Exception as error:
        record.state, record.cause = "failed", describe_with_line(error)
        with suppress(OSError):  # the disk may be what failed
            record.save()
            write_bytes(run.folder / TRACEBACK, traceback.format_exc().encode())


def _train(record: store.Record) -> None:
    session, tracker = Session(record), record.run.request.tracker
    session.resume()
    session.train(others=[Tracker(tracker, record)] if tracker else [])
    session.finish()


def _follow_up(record: store.Record) -> None:
    request = replace(record.run.request, keep_weights=True)
    source = execute(record.run.source_run.requested(request), wait=True)
    require(source.finished, f"the source model failed: {source.cause}")
    if choice := kept(source):
        run_followup(record, weights_of(choice, request))
    else:
        record.state, record.cause = "diverged", "the source model diverged"
        record.save()
