"""One SLURM job array, through submitit."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dgbench.errors import UserError, describe, require, require_extra
from dgbench.progress import count, say

# submitit takes these for any cluster, and the others with the prefix slurm_.
GENERAL = (
    "name",
    "timeout_min",
    "mem_gb",
    "nodes",
    "cpus_per_task",
    "gpus_per_node",
    "tasks_per_node",
    "stderr_to_stdout",
)
CRASHED = {"BOOT_FAIL", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
ENDED = {"COMPLETED", "CANCELLED", *CRASHED}
LONGEST_PAUSE = 30  # seconds between two questions to SLURM, which remembers an ended job for 300 by default
Job = Callable[[], None]  # can be pickled


class Task(NamedTuple):
    state: str
    script: str  # tells it from another task that SLURM gave the same id after a reset, or on another cluster


class Requeued:
    """submitit requeues a job that has `checkpoint`, at its time limit or when it is pre-empted."""

    def __call__(self, job: Job) -> None:
        job()

    def checkpoint(self, job: Job) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


class Slurm:
    def __init__(self, max_num_timeout: int, submitit_folder: str | None, **parameters: Any) -> None:
        require_extra("submitit", "slurm", "hydra/launcher=slurm")
        self.max_num_timeout, self.logs = max_num_timeout, submitit_folder
        self.parameters = {
            key if key in GENERAL else f"slurm_{key}": value for key, value in parameters.items() if value is not None
        }

    def most_jobs(self) -> int:
        require(shutil.which("sbatch"), "hydra/launcher=slurm needs SLURM's sbatch, which is not on the PATH")
        answer = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True)
        if not (limit := re.search(r"MaxArraySize\s*=\s*(\d+)", answer.stdout)):
            raise UserError(f"SLURM does not answer: {answer.stderr.strip()}")
        return max(1, int(limit[1]))

    def submit(self, jobs: Sequence[Job], folder: Path) -> list[str]:
        """Returns the tasks' ids. Logs go to `folder`."""
        import submitit

        logs = self.logs or folder / "%j"
        say(f"Submitting an array of {count(len(jobs), 'task')}. It goes on if you log out. Logs: {Path(logs).parent}")
        try:
            executor = submitit.AutoExecutor(logs, cluster="slurm", slurm_max_num_timeout=self.max_num_timeout)
            executor.update_parameters(**self.parameters)
            return [task.job_id for task in executor.map_array(Requeued(), jobs)]
        except (RuntimeError, NameError, TypeError, ValueError) as error:
            raise UserError(f"the study could not be submitted: {describe(error)[:500]}") from error


def tasks(ids: Collection[str]) -> dict[str, Task] | None:
    """Those that SLURM still knows. None if it does not answer."""
    if not ids or not shutil.which("squeue"):
        return {}
    arrays = ",".join({id.partition("_")[0] for id in ids})
    question = ["squeue", "--noheader", "--array", "--states=all", "--format=%i %T %o", f"--jobs={arrays}"]
    answer = subprocess.run(question, capture_output=True, text=True)
    if answer.returncode:
        return {} if "Invalid job id" in answer.stderr else None
    rows = (line.split(" ", 2) for line in answer.stdout.splitlines())
    return {id: Task(state, script) for id, state, script in rows if id in ids}


def wait(ids: Collection[str]) -> set[str]:
    """Until all have ended. Returns the states that they ended in. Unlike submitit's wait, it needs no sacct."""
    states: dict[str, str] = {}
    start = time.monotonic()
    while True:
        if (known := tasks(ids)) is not None:
            states |= {id: task.state for id, task in known.items()}
            if all(task.state in ENDED for task in known.values()):
                return set(states.values())
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - start) / 20))
