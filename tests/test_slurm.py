"""On a real SLURM. `tests/slurm.sh make test-slow` starts one for these."""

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


def steps_taken():
    """Each with its job, node and number of restarts."""
    return [line.split() for line in Path("steps").read_text().splitlines()] if os.path.exists("steps") else []


def stalling(name, *more):
    """A study whose run waits in step 3 when it is first started, and its launcher."""
    body = """
    def loss(self, batch):
        import time
        if job := os.getenv("SLURM_JOB_ID"):
            stalls = batch.step == 3 and not os.path.exists("stalled")
            if stalls:
                open("stalled", "w").close()
                time.sleep(1)  # the checkpoint is written beside the step
            with open("steps", "a") as log:
                print(job, os.environ["SLURMD_NODENAME"], os.getenv("SLURM_RESTART_COUNT", 0), batch.step, file=log)
            time.sleep(60 * stalls)
        return {"loss": risks(self(batch.x), batch.y).mean()}
    """
    write_method(name, body)
    words = (f"algorithm={name}", *SHORT, "checkpoint_seconds=0")
    launcher = subprocess.Popen(command(*words, *SLURM, *more, "results_dir=cluster"))
    wait_for(lambda: len(steps_taken()) == 4)
    return words, launcher


def assert_resumed(words):
    assert [int(line[3]) for line in steps_taken()] == [0, 1, 2, 3, 3, 4, 5]
    (resumed,), (alone,) = store.read_all(Path("cluster")), dgbench.run_study(*words)
    assert resumed.loss == alone.loss and same_weights(weights_of(resumed), weights_of(alone))


def test_a_requeued_job_resumes_after_the_launcher_is_gone():
    words, launcher = stalling("requeued")
    launcher.kill()  # as at a logout
    launcher.wait()
    # What SLURM sends before the time limit. It holds the job back until its credential has expired.
    subprocess.run(["scancel", "--signal=USR2", steps_taken()[0][0]], check=True)
    wait_for(lambda: all(record.finished for record in store.read_all(Path("cluster"))), 240, pause=0.5)
    assert [line[2] for line in steps_taken()] == list("0000111")
    assert_resumed(words)


@pytest.mark.parametrize("requeues", [True, False])
def test_a_run_goes_on_elsewhere_when_its_node_goes_down(requeues):
    policy = [] if requeues else ["+hydra.launcher.additional_parameters.no-requeue=true"]
    words, launcher = stalling(f"loses_its_node_{requeues}", *policy)
    node = steps_taken()[0][1]
    subprocess.run(["scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test"], check=True)
    try:
        assert launcher.wait(180) == 0 and steps_taken()[-1][1] != node
    finally:
        subprocess.run(["scontrol", "update", f"NodeName={node}", "State=RESUME"], check=True)
    assert_resumed(words)


def test_a_waiting_run_is_shown_and_is_not_queued_twice(cli):
    words = (*SHORT, *SLURM, "+hydra.launcher.additional_parameters.hold=true", "hydra.launcher.name=held")

    def held():
        question = ["squeue", "--noheader", "--array", "--name=held", "--format=%i"]
        return subprocess.run(question, capture_output=True, text=True).stdout.split()

    def launches():
        return len(list(Path("results/runs/.launches").glob("*/tasks.json")))

    first = subprocess.Popen(command(*words, "seed=0,1"))
    wait_for(lambda: launches() == 1, pause=0.2)
    first.kill()
    assert "2 runs: 2 queued" in cli("status").out
    second = subprocess.Popen(command(*words, "seed=0,1,2"), stderr=subprocess.PIPE, text=True)
    wait_for(lambda: launches() == 2, pause=0.2)
    assert len(held()) == 3
    subprocess.run(["scontrol", "release", ",".join(held())], check=True)
    assert "2 runs already in SLURM's queue" in second.communicate(timeout=180)[1] and second.returncode == 0
    assert "3 runs: 3 done" in cli("status").out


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
