"""Running a study: skip what is finished, launch the rest, and say what became of it."""

from contextlib import suppress

from filelock import Timeout

from dgbench import store
from dgbench.errors import require
from dgbench.progress import bar, count, say
from dgbench.run import Run
from dgbench.study.expand import Study, expand, needs_work
from dgbench.study.launchers import launch
from dgbench.study.plan import announce
from dgbench.study.preflight import preflight
from dgbench.study.runner import TRACEBACK, execute
from dgbench.study.status import outcome_line
from dgbench.training.hardware import choose_device


def run_study(*overrides: str, study: str | None = None) -> list[store.Record]:
    """Run what `dgbench [-cn STUDY] OVERRIDES...` would. Raises UserError at the end if a run did not finish."""
    expanded = expand(overrides, study)
    records = carry_out(expanded)
    check_finished(expanded, records)
    return records


def carry_out(study: Study) -> list[store.Record]:
    to_do = study.to_do()
    if to_do:
        preflight(to_do, strict=study.launcher == "slurm")
        if study.launcher != "slurm":
            choose_device(to_do[0].request["device"])
    announce(study, to_do)
    for run in bar(to_do, "listing runs"):
        _list_as_pending(run)
    attempts = {}  # a failure may have been unable to write its own record
    if study.launcher == "basic":
        for number, run in enumerate(bar(to_do, "study", unit="run", smoothing=0, disable=len(to_do) < 2), 1):
            attempts[run.id] = execute(run)
            say(f"[{number}/{len(to_do)}] {outcome_line(attempts[run.id])}")
    else:
        _launch_all(study, to_do)
    for run in to_do:
        if store.find(run).live_state() == "running":
            say(f"Waiting for {run}, which another process is running")
            with store.lock(run.folder):
                attempts.pop(run.id, None)
    return [
        attempts[run.id] if run.id in attempts and attempts[run.id].state == "failed" else store.find(run)
        for run in study.runs
    ]


def _list_as_pending(run: Run) -> None:
    """So that `status` and the reports know of the run before it starts."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), store.lock(run.folder, timeout=0):
        if store.find(run).state in ("pending", "failed"):
            store.Record(run, run.folder).save()


def _launch_all(study: Study, runs: list[Run]) -> None:
    while runs:
        launch(study, runs)
        # A process that crashes takes its launcher's waiting runs with it. They get another start.
        waiting = [run for run in runs if store.find(run).state == "pending"]
        runs = waiting if len(waiting) < len(runs) else []


def check_finished(study: Study, records: list[store.Record]) -> None:
    lines = []
    for run, record in zip(study.runs, records, strict=True):
        if record.state == "failed":
            lines.append(f"\n  {run}: {record.cause} ({record.folder / TRACEBACK})")
        elif needs_work(record, run):
            cause = {"pending": "it never started", "running": "its process died"}.get(record.state, "no weights")
            lines.append(f"\n  {run}: {cause}")
    require(not lines, f"{count(len(lines), 'run')} did not finish; the same command tries again:{''.join(lines[:50])}")
