"""On a real SLURM. `tests/slurm.sh make test` starts one for these."""

import os
import subprocess
from pathlib import Path

import pytest
from support import SHORT, command, in_new_process, opt_in, same_weights, weights_of, write_method
from test_sweeps import wait_for

import dgbench
from dgbench import store

pytestmark = [pytest.mark.slow, opt_in("DGBENCH_TEST_SLURM", "SLURM, as tests/slurm.sh starts it")]
SLURM = (
    "hydra/launcher=slurm",
    *(f"hydra.launcher.{key}" for key in ("gpus_per_node=null", "cpus_per_task=1", "mem_gb=1")),
)


def test_a_study_past_the_array_limit_gives_the_same_table(cli):
    write_method("own_on_slurm", "def loss(self, batch):\n    return {'loss': risks(self(batch.x), batch.y).max()}")
    words = ("algorithm=erm,own_on_slurm", "seed=0,1,2", *SHORT)
    cluster = in_new_process(*words, *SLURM, "results_dir=cluster")
    assert cluster.returncode == 0 and "an array of 2 tasks" in cluster.stderr, cluster.stderr
    assert cluster.stdout == cli(*words).out
    assert dgbench.load_results("cluster").equals(dgbench.load_results())
    again = cli(*words, *SLURM, "results_dir=cluster").err
    assert "6 done, 0 to do" in again and "Submitting" not in again


def test_a_requeued_job_resumes_after_the_launcher_is_gone():
    body = """
    def loss(self, batch):
        import time
        job = os.getenv("SLURM_JOB_ID")
        if job:
            print(job, os.getenv("SLURM_RESTART_COUNT", 0), batch.step, file=open("steps", "a"))
            time.sleep(60 if batch.step == 3 and not os.getenv("SLURM_RESTART_COUNT") else 0)
        return {"loss": risks(self(batch.x), batch.y).mean()}
    """
    write_method("requeued", body)
    words = ("algorithm=requeued", *SHORT, "checkpoint_seconds=0")
    launcher = subprocess.Popen(command(*words, *SLURM, "results_dir=cluster"))

    def lines():
        return [line.split() for line in Path("steps").read_text().splitlines()] if os.path.exists("steps") else []

    wait_for(lambda: len(lines()) == 4)
    launcher.kill()  # as at a logout
    launcher.wait()
    job = lines()[0][0]
    subprocess.run(["scancel", "--signal=USR2", job], check=True)  # what SLURM sends before the time limit

    def finished():
        # SLURM holds a requeued job back for two minutes, unless told otherwise.
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)
        subprocess.run(["sleep", "0.5"])
        return all(record.finished for record in store.read_all(Path("cluster")))

    wait_for(finished, 240)
    assert [line[1:] for line in lines()] == [["0", str(step)] for step in range(4)] + [
        ["1", str(step)] for step in (3, 4, 5)
    ]
    (resumed,), (alone,) = store.read_all(Path("cluster")), dgbench.run_study(*words)
    assert resumed.loss == alone.loss and same_weights(weights_of(resumed), weights_of(alone))


def test_scancel_stops_an_attached_study():
    body = (
        "def loss(self, batch):\n    import time\n    print(os.environ['SLURM_ARRAY_JOB_ID'], file=open('jobs', 'a'))\n"
    )
    write_method("cancelled", body + "    time.sleep(60)")
    words = command("algorithm=cancelled", "seed=range(6)", *SHORT, *SLURM)
    launcher = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: os.path.exists("jobs") and Path("jobs").read_text())
    subprocess.run(["scancel", Path("jobs").read_text().split()[0]], check=True)
    message = launcher.communicate(timeout=90)[1]
    assert launcher.returncode == 1 and message.count("Submitting") == 1 and "was cancelled" in message


def test_the_runs_behind_a_crashed_task_are_submitted_again():
    write_method("crashes_on_slurm", "def loss(self, batch):\n    os._exit(1)")
    result = in_new_process("algorithm=crashes_on_slurm,erm,vrex", *SHORT, *SLURM)
    assert result.stderr.count("Submitting") == 2 and "1 run did not finish" in result.stderr, result.stderr
    assert set(dgbench.load_results().algorithm) == {"erm", "vrex"}
