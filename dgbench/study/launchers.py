"""Handing runs to one of Hydra's launcher plugins."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from dgbench import store
from dgbench.config.compose import quoted
from dgbench.errors import describe, require
from dgbench.files import write_json
from dgbench.places import cache_dir
from dgbench.progress import count, say
from dgbench.run import Run
from dgbench.study.expand import Study
from dgbench.study.runner import execute
from dgbench.study.status import outcome_line


def array_limit() -> int:
    require(shutil.which("sbatch"), "hydra/launcher=slurm needs SLURM's sbatch, which is not on the PATH")
    answer = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True)
    limit = re.search(r"MaxArraySize\s*=\s*(\d+)", answer.stdout)
    require(limit, f"SLURM does not answer: {answer.stderr.strip()}")
    assert limit is not None
    return max(1, int(limit[1]))


@contextmanager
def free_gpu(locks: Path, count: int) -> Iterator[int]:
    """Wait until one of the visible GPUs has no other job, and hold it."""
    visible = os.getenv("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    locks.mkdir(parents=True, exist_ok=True)
    while True:
        for index, name in enumerate(names):
            lock = FileLock(locks / f"{socket.gethostname()}-{name.strip().replace('/', '-')}.lock")
            with suppress(Timeout):
                lock.acquire(timeout=0)
            if lock.is_locked:
                try:
                    yield index
                finally:
                    lock.release()
                return
        time.sleep(0.5)


def run_task(folder: Path, share_gpus: bool, config: DictConfig) -> None:
    """What a launcher calls. Task N does the runs listed in N.json."""
    task = json.loads((folder / f"{config.task}.json").read_bytes())
    os.chdir(task["directory"])
    for run in (Run(**fields) for fields in task["runs"]):
        if share_gpus and run.request["device"] in ("auto", "cuda") and torch.cuda.device_count():
            with free_gpu(cache_dir(run.request) / "gpus", torch.cuda.device_count()) as index:
                record = execute(replace(run, request=run.request | {"device": f"cuda:{index}"}))
                torch.cuda.empty_cache()
        else:
            record = execute(run)
        say(outcome_line(record))


def _most_tasks(launcher: str) -> int:
    if launcher == "slurm":
        return array_limit()
    # joblib queues its tasks; submitit's local mode starts them all at once.
    return 1000 if launcher == "joblib" else os.cpu_count() or 1


def launch(study: Study, runs: list[Run]) -> None:
    request, slurm = runs[0].request, study.launcher == "slurm"
    tasks = min(len(runs), request["max_jobs"] or _most_tasks(study.launcher))
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    folder = Path(request["results_dir"]).absolute() / ".launches" / name
    for task in range(tasks):
        listed = [store.run_to_dict(run) for run in runs[task::tasks]]
        write_json(folder / f"{task}.json", {"directory": os.getcwd(), "runs": listed})
    config = study.composer.load([f"hydra.sweep.dir={quoted(str(folder))}", "hydra.sweep.subdir=tasks"])
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(study.composer.loader, Callbacks(config)),
        task_function=partial(run_task, folder, study.launcher == "joblib"),
        config=config,
    )
    if slurm:
        import submitit.core.logger

        submitit.core.logger.get_logger().setLevel("ERROR")  # it warns on standard output, which is for the table
        say(f"Submitting an array of {count(tasks, 'task')}. It goes on if you log out. Logs: {folder}/.submitit")
    try:
        for result in launcher.launch([[f"+task={task}"] for task in range(tasks)], initial_job_idx=0):
            _ = result.return_value  # raises what the task raised
    except Exception as error:  # a task died, or the cluster refused; the records say what is left
        say(f"The launcher stopped: {describe(error)[:500]}")
        if slurm:
            _wait_for_array(folder)
    else:
        if not slurm:
            shutil.rmtree(folder)


def _wait_for_array(folder: Path) -> None:
    """submitit stops waiting at the first task that dies, while the others go on."""
    import submitit

    for pickle in (folder / ".submitit").glob("*/*_submitted.pkl"):
        submitit.SlurmJob(folder / ".submitit" / "%j", pickle.parent.name).wait()
