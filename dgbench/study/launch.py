"""Running a study: skip what is finished, launch the rest, and say what became of it."""

import os
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from filelock import Timeout

from dgbench import components, store
from dgbench.errors import require
from dgbench.launchers.base import Launcher
from dgbench.launchers.gpus import free_gpu
from dgbench.places import cache_dir
from dgbench.progress import bar, count, say
from dgbench.run import Run
from dgbench.study.callbacks import around_study
from dgbench.study.expand import Study, expand, needs_work
from dgbench.study.plan import announce
from dgbench.study.preflight import preflight
from dgbench.study.runner import TRACEBACK, execute
from dgbench.study.status import outcome_line
from dgbench.training.hardware import choose_device


def run_study(*overrides: str, study: str | None = None, config_dir: str | Path | None = None) -> list[store.Record]:
    """Run what `dgbench [-cn STUDY] OVERRIDES...` would. Raises UserError at the end if a run did not finish."""
    expanded = expand(overrides, study, config_dir=config_dir)
    records = carry_out(expanded)
    check_finished(expanded, records)
    return records


def carry_out(study: Study, multirun: bool = False) -> list[store.Record]:
    composer, to_do = study.composer, study.to_do()
    launcher: Launcher | None = components.build(composer.launcher) if composer.launcher else None
    remote = bool(launcher and launcher.remote)
    if to_do:
        preflight(to_do, strict=remote)
        if not remote:
            choose_device(to_do[0].request.device)
    announce(study, to_do, estimated=not remote)  # a login node says nothing about the cluster's speed
    attempts = {}  # a failure may have been unable to write its own record
    with around_study(composer.callbacks, composer.whole, multirun or composer.is_sweep):
        for run in bar(to_do, "listing runs"):
            _list_as_pending(run)
        if launcher:
            _launch_all(launcher, to_do)
        else:
            for number, run in enumerate(bar(to_do, "study", unit="run", smoothing=0, disable=len(to_do) < 2), 1):
                attempts[run.id] = execute(run)
                say(f"[{number}/{len(to_do)}] {outcome_line(attempts[run.id])}")
        for run in to_do:
            if not (run.id in attempts and attempts[run.id].finished) and store.find(run).live_state() == "running":
                say(f"Waiting for {run}, which another process is running")
                with store.lock(run.folder):
                    attempts.pop(run.id, None)
    failed = {id: record for id, record in attempts.items() if record.state == "failed"}
    return [failed.get(run.id) or store.find(run) for run in study.runs]


def _list_as_pending(run: Run) -> None:
    """So that `status` and the reports know of the run before it starts."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), store.lock(run.folder, timeout=0):
        if store.find(run).state in ("pending", "failed"):
            store.Record(run, run.folder).save()


def run_job(directory: str, runs: list[Run], share_gpus: bool) -> None:
    """What a launcher calls, in another process."""
    os.chdir(directory)
    for run in runs:
        if share_gpus and run.request.device in ("auto", "cuda") and torch.cuda.device_count():
            with free_gpu(cache_dir(run.request) / "gpus", torch.cuda.device_count()) as index:
                record = execute(run.requested(replace(run.request, device=f"cuda:{index}")))
                torch.cuda.empty_cache()
        else:
            record = execute(run)
        say(outcome_line(record))


def _launch_all(launcher: Launcher, runs: list[Run]) -> None:
    while runs:
        request = runs[0].request
        size = min(len(runs), request.max_jobs or launcher.most_jobs())
        jobs = [partial(run_job, os.getcwd(), runs[number::size], not launcher.remote) for number in range(size)]
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        crashed = launcher.launch(jobs, Path(request.results_dir).absolute() / ".launches" / name)
        # A process that crashes takes its waiting runs with it. They get another start.
        waiting = [run for run in runs if store.find(run).state == "pending"]
        runs = waiting if crashed and len(waiting) < len(runs) else []


def check_finished(study: Study, records: list[store.Record]) -> None:
    lines = []
    for run, record in zip(study.runs, records, strict=True):
        if record.state == "failed":
            lines.append(f"\n  {run}: {record.cause} ({record.folder / TRACEBACK})")
        elif needs_work(record, run):
            cause = {"pending": "it never started", "running": "its process died"}.get(record.state, "no weights")
            lines.append(f"\n  {run}: {cause}")
    require(not lines, f"{count(len(lines), 'run')} did not finish; the same command tries again:{''.join(lines[:50])}")
