"""Running a study: skip what is finished, launch the rest, and say what became of it."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from filelock import Timeout

from dgbench import components, store
from dgbench.errors import require
from dgbench.launchers.pool import Pool
from dgbench.launchers.slurm import Slurm
from dgbench.progress import bar, count, say
from dgbench.run import Run
from dgbench.study.callbacks import around_study
from dgbench.study.cluster import on_cluster
from dgbench.study.expand import Study, expand, needs_work, unfinished
from dgbench.study.local import on_this_machine
from dgbench.study.plan import announce
from dgbench.study.preflight import Models, preflight
from dgbench.study.runner import TRACEBACK
from dgbench.study.seeds import Rounds
from dgbench.training.hardware import choose_device


def run_study(*overrides: str, study: str | None = None, config_dir: str | Path | None = None) -> list[store.Record]:
    """Run what `dgbench [-cn STUDY] OVERRIDES...` would. Raises UserError at the end if a run did not finish."""
    expanded = expand(overrides, study, config_dir=config_dir)
    records = carry_out(expanded)
    check_finished(expanded, records)
    return records


def carry_out(study: Study, multirun: bool = False) -> list[store.Record]:
    composer, failed = study.composer, dict[str, store.Record]()
    launcher = components.build(composer.launcher) if composer.launcher else None
    rounds = Rounds(study) if composer.sequential else None
    with ExitStack() as callbacks:
        for number, runs in enumerate(rounds or [study.runs]):
            to_do = unfinished(runs)
            models = _prepare(study, runs, to_do, isinstance(launcher, Slurm), rounds)
            if not number:
                callbacks.enter_context(around_study(composer.callbacks, composer.whole, multirun or composer.is_sweep))
            failed |= _launch(launcher, to_do, models)
    records = [failed.get(run.id) or store.find(run) for run in study.runs]
    for run, record in zip(study.runs, records, strict=True) if rounds else ():
        record.run = run  # it may have been finished before seed=auto took it up
    return records


def _prepare(study: Study, runs: list[Run], to_do: list[Run], remote: bool, rounds: Rounds | None) -> Models:
    models = preflight(to_do, strict=remote)
    if to_do and not remote:
        choose_device(to_do[0].request.device)
    if rounds:
        say(f"seed=auto: up to {rounds.seeds} seeds, with {count(len(rounds.questions), 'comparison')} open")
    announce(study, len(runs), to_do, estimated=not remote)  # a login node says nothing about the cluster's speed
    return models


def _launch(launcher: Pool | Slurm | None, runs: list[Run], models: Models) -> dict[str, store.Record]:
    """Returns the failures, which may have been unable to write their own records."""
    if isinstance(launcher, Pool) and launcher.n_jobs > 0:
        runs = [run.requested(replace(run.request, workers=launcher.n_jobs)) for run in runs]
    for run in bar(runs, "listing runs"):
        _list_as_pending(run)
    attempts = {}
    if isinstance(launcher, Slurm):
        on_cluster(launcher, runs)
    else:
        attempts = on_this_machine(runs, models)
    for run in runs:
        if not (run.id in attempts and attempts[run.id].finished) and store.find(run).live_state() == "running":
            say(f"Waiting for {run}, which another process is running")
            with store.lock(run.folder):
                attempts.pop(run.id, None)
    return {id: record for id, record in attempts.items() if record.state == "failed"}


def _list_as_pending(run: Run) -> None:
    """So that `status` and the reports know of the run before it starts."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), store.lock(run.folder, timeout=0):
        if store.find(run).state in ("pending", "failed"):
            store.Record(run, run.folder).save()


def check_finished(study: Study, records: list[store.Record]) -> None:
    lines = []
    for run, record in zip(study.runs, records, strict=True):
        if record.state == "failed":
            where = f" ({record.folder / TRACEBACK})" if (record.folder / TRACEBACK).exists() else ""
            lines.append(f"\n  {run}: {record.cause}{where}")
        elif needs_work(record, run):
            cause = {"pending": "it never started", "running": "its process died"}.get(record.state, "no weights")
            lines.append(f"\n  {run}: {cause}")
    require(not lines, f"{count(len(lines), 'run')} did not finish; the same command tries again:{''.join(lines[:50])}")
