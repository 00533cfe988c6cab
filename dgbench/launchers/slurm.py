"""One SLURM job array, through submitit."""

import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dgbench.errors import UserError, describe, require, require_extra
from dgbench.launchers.base import Job, Launcher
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


class Requeued:
    """submitit requeues a job that has `checkpoint`, at its time limit or when it is pre-empted."""

    def __call__(self, job: Job) -> None:
        job()

    def checkpoint(self, job: Job) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


class Slurm(Launcher):
    remote = True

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

    def launch(self, jobs: Sequence[Job], folder: Path) -> bool:
        import submitit

        logs = self.logs or folder / "%j"
        say(f"Submitting an array of {count(len(jobs), 'task')}. It goes on if you log out. Logs: {Path(logs).parent}")
        try:
            executor = submitit.AutoExecutor(logs, cluster="slurm", slurm_max_num_timeout=self.max_num_timeout)
            executor.update_parameters(**self.parameters)
            array = executor.map_array(Requeued(), jobs)[0].job_id.partition("_")[0]
        except (RuntimeError, NameError, TypeError, ValueError) as error:
            raise UserError(f"the study could not be submitted: {describe(error)[:500]}") from error
        states = _wait(array)
        if "CANCELLED" in states:
            say("The array was cancelled.")
        return "CANCELLED" not in states and bool(states & CRASHED)


def _wait(array: str) -> set[str]:
    """Until all its tasks have ended. Returns the states that were seen. Unlike submitit's wait, it needs no sacct."""
    seen: set[str] = set()
    start = time.monotonic()
    while True:
        question = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={array}"]
        answer = subprocess.run(question, capture_output=True, text=True)
        states = set(answer.stdout.split())
        seen |= states
        if "Invalid job id" in answer.stderr or (answer.returncode == 0 and states <= ENDED):
            return seen
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - start) / 20))
