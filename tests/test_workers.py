"""Using the whole machine."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import loky
import psutil
import pytest
import torch
from support import PLAIN, SHORT, command, same_weights, weights_of, write_method
from test_sweeps import wait_for

import dgbench
from dgbench import machine, store
from dgbench.launchers.gpus import free_gpu
from dgbench.progress import bar
from dgbench.study import local
from dgbench.study.expand import expand
from dgbench.study.preflight import preflight
from dgbench.training.hardware import choose_device

LARGE = ("backbone=mlp", "backbone.hidden=[2048]")
MANY = "seed=range(4)"


@pytest.mark.parametrize(
    ("words", "gpus", "free", "expected"),
    [
        ([MANY], 0, 99, [(16, 8)]),
        ([MANY], 0, 4, [(16, 3)]),
        ([MANY, "threads=4"], 0, 99, [(16, 2)]),
        ([MANY, "steps=5"], 0, 99, [(16, 0)]),
        (["target=rot0", "steps=9999"], 0, 99, [(1, 0)]),
        ([MANY, *LARGE], 0, 99, [(16, 0)]),
        ([MANY, "backbone=mlp", "backbone.hidden=[8],[2048]"], 0, 99, [(16, 8), (16, 0)]),
        ([MANY, *LARGE], 3, 99, [(16, 3)]),
        ([MANY, *LARGE, "device=cuda:1"], 3, 99, [(16, 0)]),
        ([MANY], 1, 99, [(16, 4)]),
        ([MANY, "workers=1"], 0, 99, [(16, 0)]),
        (["steps=5", "workers=3"], 0, 99, [(4, 3)]),
    ],
)
def test_how_many_runs_go_side_by_side_on_eight_cores(words, gpus, free, expected, monkeypatch):
    runs = expand(words).runs
    models = preflight(runs)
    monkeypatch.setattr(local, "cores", lambda: 8)
    monkeypatch.setattr(local, "own_memory", lambda: 1 << 30)
    monkeypatch.setattr(local, "free_memory", lambda: free << 30)
    monkeypatch.setattr(local, "choose_device", lambda _: torch.device("cuda" if gpus else "cpu"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert [(len(crew.runs), crew.workers) for crew in local.crews(runs, models)] == expected


def test_an_allocation_and_a_cgroup_are_respected(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "own_memory", lambda: 10 << 20)
    monkeypatch.setattr(machine, "CGROUP_LIMITS", [Path("memory.max")])
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "20")
    Path("memory.max").write_text("max\n")
    assert (machine.cores(), machine.free_memory()) == (3, 50 << 20)
    Path("memory.max").write_text(f"{30 << 20}\n")
    assert machine.free_memory() == 20 << 20


def test_a_mac_trains_on_its_gpu(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "mps", "cpu")] == ["mps", "mps", "cpu"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(dgbench.UserError, match="needs a Mac"):
        choose_device("mps")


def test_each_job_takes_a_free_visible_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    with free_gpu(Path("locks"), 2) as first, ExitStack() as other:
        assert (first, other.enter_context(free_gpu(Path("locks"), 2))) == (0, 1)
        with free_gpu(Path("locks"), 2, seats=2) as shared, free_gpu(Path("locks"), 2, seats=2) as also:
            assert (shared, also) == (0, 1)
        monkeypatch.setattr(time, "sleep", lambda _: other.close())  # a third job waits until the second ends
        with free_gpu(Path("locks"), 2) as third:
            assert third == 1
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")  # another study shares GPU 2 under another index
        with free_gpu(Path("locks"), 2) as fourth:
            assert fourth == 0


@pytest.mark.slow
def test_a_script_without_a_main_guard_gets_the_records_of_one_worker():
    words = ("algorithm=erm,ocr", "seed=0,1", *SHORT)
    parallel = (*words, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "results_dir=parallel")
    Path("script.py").write_text(f"import dgbench\nprint('once')\ndgbench.run_study(*{parallel})\n")
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout == "once\n" and "2 runs at a time" in result.stderr and "Warning" not in result.stderr, (
        result.stderr
    )
    for alone in dgbench.run_study(*words, "workers=1"):
        other = store.read(Path("parallel", alone.run.id))
        assert other.outcome() | {"seconds": 0} == alone.outcome() | {"seconds": 0}
        assert same_weights(weights_of(other), weights_of(alone))


@pytest.mark.slow
def test_a_worker_that_dies_costs_only_its_own_run(cli):
    write_method("crashes", "def loss(self, batch):\n    os._exit(1)")
    output = cli("algorithm=crashes,erm,vrex,irm", *SHORT, "workers=2", fails=True)
    assert "1 run did not finish" in output.err and "target=rot0 seed=0: its process died" in output.err
    assert set(dgbench.load_results().algorithm) == {"erm", "vrex", "irm"}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_study_leaves_no_process_behind(stop):
    write_method("sleeps", "def loss(self, batch):\n    open(f'{os.getpid()}.pid', 'w')\n" + PLAIN.partition("\n")[2])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    words = command("algorithm=sleeps", "steps=99999", "workers=2")
    study = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, process_group=0)
    signal.signal(signal.SIGINT, before)
    try:  # the study's own process may time a step too
        wait_for(lambda: len({int(path.stem) for path in Path().glob("*.pid")} - {study.pid}) == 2, 180, pause=0.1)
        children = psutil.Process(study.pid).children(recursive=True)
    finally:
        (os.killpg if stop == signal.SIGINT else os.kill)(study.pid, stop)
    message = study.communicate(timeout=30)[1]  # which ends only when no process holds the pipe
    assert stop == signal.SIGKILL or (
        "Interrupted" in message and "Traceback" not in message and "Warning" not in message
    ), message
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children), 10)


def test_a_log_shows_progress_in_the_format_that_was_asked_for():
    with bar(None, "study", total=4, bar_format="{n:.1f}/{total} runs") as progress:
        progress.update(0.1 + 0.2)
        assert str(progress) == "0.3/4 runs"
