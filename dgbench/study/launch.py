"""Running a study: skip what is finished, launch the rest, and say what became of it."""

from contextlib import suppress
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
from dgbench.study.expand import Study, expand, needs_work
from dgbench.study.local import on_this_machine
from dgbench.study.plan import announce
from dgbench.study.preflight import preflight
from dgbench.study.runner import TRACEBACK
from dgbench.training.hardware import choose_device


def run_study(*overrides: str, study: str | None = None, config_dir: str | Path | None = None) -> list[store.Record]:
    """Run what `dgbench [-cn STUDY] OVERRIDES...` would. Raises UserError at the end if a run did not finish."""
    expanded = expand(overrides, study, config_dir=config_dir)
    records = carry_out(expanded)
    check_finished(expanded, records)
    return records


def carry_out(study: Study, multirun: bool = False) -> list[store.Record]:
    composer, to_do = study.composer, study.to_do()
    launcher = components.build(composer.launcher) if composer.launcher else None
    remote = isinstance(launcher, Slurm)
    if isinstance(launcher, Pool) and launcher.n_jobs > 0:
        to_do = [run.requested(replace(run.request, workers=launcher.n_jobs)) for run in to_do]
    models = preflight(to_do, strict=remote)
    if to_do and not remote:
        choose_device(to_do[0].request.device)
    announce(study, to_do, estimated=not remote)  # a login node says nothing about the cluster's speed
    attempts = {}
    with around_study(composer.callbacks, composer.whole, multirun or composer.is_sweep):
        for run in bar(to_do, "listing runs"):
            _list_as_pending(run)
        if isinstance(launcher, Slurm):
            on_cluster(launcher, to_do)
        else:
            attempts = on_this_machine(to_do, models)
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
