"""Carrying out runs on SLURM."""

import os
import time
import uuid
from functools import partial
from pathlib import Path

from dgbench import store
from dgbench.files import locked
from dgbench.launchers import slurm
from dgbench.progress import count, say
from dgbench.run import Run
from dgbench.study import queue
from dgbench.study.runner import execute
from dgbench.study.status import outcome_line


def run_task(directory: str, runs: list[Run]) -> None:
    os.chdir(directory)
    # A run's lock may still be held by the process of a task that was requeued or lost its node.
    for wait in (False, True):
        held = []
        for run in runs:
            say(outcome_line(record := execute(run, wait)))
            held += [run] if record.state == "running" else []
        runs = held


def _submit(launcher: slurm.Slurm, runs: list[Run]) -> set[str]:
    """Those that are not queued yet. Returns the tasks of all."""
    request = runs[0].request
    launches = Path(request.results_dir).absolute() / queue.LAUNCHES
    launches.mkdir(exist_ok=True)
    with locked(launches / ".lock"):
        queued = queue.queued(launches.parent)
        tasks, new = {queued[run.id] for run in runs if run.id in queued}, [run for run in runs if run.id not in queued]
        if tasks:
            say(f"{count(len(runs) - len(new), 'run')} already in SLURM's queue")
        if not new:
            return tasks
        size = min(len(new), request.max_jobs or launcher.most_jobs())
        shares = [new[number::size] for number in range(size)]
        folder = launches / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        ids = launcher.submit([partial(run_task, os.getcwd(), share) for share in shares], folder)
        queue.note(folder, {id: [run.id for run in share] for id, share in zip(ids, shares, strict=True)})
    return tasks | set(ids)


def on_cluster(launcher: slurm.Slurm, runs: list[Run]) -> None:
    restarts = 3
    while runs:
        states = slurm.wait(_submit(launcher, runs))
        if "CANCELLED" in states:
            return say("The array was cancelled.")
        # A task that crashes takes its waiting runs with it. They get another start, as do those of a lost node.
        waiting = [run for run in runs if store.find(run).state == "pending"]
        if "NODE_FAIL" in states and restarts:
            runs, restarts = [run for run in runs if store.find(run).state in ("pending", "running")], restarts - 1
        else:
            runs = waiting if states & slurm.CRASHED and len(waiting) < len(runs) else []
