"""Studies that are killed, repeated, doubled and launched in parallel."""

import multiprocessing
import random
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import (
    ALGORITHMS,
    PLAIN,
    SHORT,
    command,
    in_new_process,
    made_up,
    one_run,
    same_weights,
    weights_of,
    write_method,
)

import dgbench
from dgbench import store
from dgbench.study import plan
from dgbench.study.expand import expand
from dgbench.study.probe import Pace
from dgbench.study.runner import execute
from dgbench.study.status import seconds_left


def wait_for(condition, seconds=90, pause=0.0002):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def checkpoint_stamp(run):
    path = run.folder / store.CHECKPOINT
    return path.exists() and path.stat().st_mtime_ns


@pytest.mark.slow
def test_killed_runs_end_bit_for_bit_the_same(tmp_path):
    context = multiprocessing.get_context("forkserver")  # starts a worker without importing torch again
    context.set_forkserver_preload(["dgbench.study.runner", "dgbench.datasets.digits", "torch._dynamo"])
    chance, kills, during_write = random.Random(0), 0, 0
    recipe = "optimizer=adamw warmup_steps=9 head_steps=3 head_lr=0.01 clip_norm=1 schedule=cosine"
    methods = [f"algorithm={name}" for name in ALGORITHMS] + [f"averaging={name}" for name in ("ema", "sma", "wise")]
    for name in [*methods, f"algorithm=sagnet averaging=wise {recipe}"]:
        words = (*name.split(), "target=rot0", "steps=40", "eval_every=7", "batch_size=8", "dropout=0.1")
        alone = execute(one_run(*words, f"results_dir={tmp_path}/alone"))
        run = one_run(*words, f"results_dir={tmp_path}/killed", "checkpoint_seconds=0")
        for aim_at_write in (False, True):
            before, worker = checkpoint_stamp(run), context.Process(target=execute, args=[run])
            worker.start()
            wait_for(lambda run=run, before=before: checkpoint_stamp(run) != before)
            time.sleep(chance.uniform(0, 0.04))
            if aim_at_write:
                wait_for(lambda run=run, worker=worker: any(run.folder.glob(".checkpoint*")) or not worker.is_alive())
            worker.kill()
            worker.join()
            kills += store.find(run).live_state() == "interrupted"
            during_write += any(run.folder.glob(".checkpoint*"))
        resumed = execute(run.requested(replace(run.request, checkpoint_seconds=99)))
        assert (resumed.accuracy, resumed.loss, resumed.training) == (alone.accuracy, alone.loss, alone.training), name
        assert same_weights(weights_of(resumed), weights_of(alone)), name
        assert not list(run.folder.glob("*checkpoint*"))
    assert kills >= 20 and during_write >= 3


@pytest.mark.slow
def test_ctrl_c_then_the_same_command_goes_on(cli):
    # It waits for the signal. One that arrives while Python finalizes an unclosed file would be dropped.
    body = """
    def loss(self, batch):
        import time
        with open("steps", "a") as log:
            print(batch.step, file=log)
        while batch.step == 10 and not os.path.exists("again"):
            time.sleep(0.05)
        return {"loss": risks(self(batch.x), batch.y).mean()}
    """
    write_method("logged", body)
    words = ("algorithm=logged", "target=rot0", "steps=20", "batch_size=4", "checkpoint_seconds=0")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    process = subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, before)
    wait_for(lambda: Path("steps").exists() and len(Path("steps").read_text().split()) > 10)
    assert "1 running" in cli("status").out
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in process.communicate(timeout=60)[1] and process.returncode == 130
    assert "1 interrupted" in cli("status").out and dgbench.load_results().empty
    Path("again").touch()
    cli(*words[:-1])
    assert list(map(int, Path("steps").read_text().split())) == [*range(11), *range(10, 20)]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_failures_are_all_listed_and_retried(workers, cli):
    body = """
    def loss(self, batch):
        if self.weight > 1 and not os.path.exists("mended"):
            raise ValueError(f"weight {self.weight:g} is cursed")
        return {"loss": risks(self(batch.x), batch.y).mean()}
    """
    write_method(f"cursed_{workers}", body)
    words = (f"algorithm=cursed_{workers}", "algorithm.weight=2,3,1", *SHORT, f"workers={workers}")
    output = cli(*words, fails=True)
    assert "weight 2 is cursed" in output.err and "weight 3 is cursed" in output.err and "weight=1" in output.out
    status = cli("status").out
    assert "1 done, 2 failed" in status and "weight 3 is cursed" in status
    Path("mended").touch()
    assert "1 done, 2 to do" in cli(*words).err


def test_a_method_that_cannot_be_built_fails_alone(cli):
    write_method("unbuilt", "def __init__(self, task, weight):\n    raise KeyError('oops')")
    assert "KeyError: 'oops'" in cli("algorithm=unbuilt,erm", *SHORT, fails=True).err
    assert "1 done, 1 failed" in cli("status").out


@pytest.mark.slow
def test_two_launches_at_once_do_each_run_once():
    log = "def loss(self, batch):\n    print(batch.step, file=open('steps', 'a'))\n" + PLAIN.partition("\n")[2]
    write_method("counted", log)
    words = command("algorithm=counted", "steps=100", "batch_size=4")
    rivals = [subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)]
    tables = [rival.communicate()[0] for rival in rivals]
    assert [rival.returncode for rival in rivals] == [0, 0] and tables[0] == tables[1]
    assert len(Path("steps").read_text().split()) == 400


@pytest.mark.slow
def test_edited_code_gives_new_runs_and_a_new_row(cli):
    Path("factor.py").write_text("VALUE = 1\n")
    write_method("edited", "def loss(self, batch):\n    import factor\n" + PLAIN.partition("\n")[2])
    cli("algorithm=edited", *SHORT)
    Path("factor.py").write_text("VALUE = 22\n")
    assert "start Python again" in cli("algorithm=edited", *SHORT, fails=True).err
    assert "0 done, 1 to do" in in_new_process("algorithm=edited", *SHORT).stderr
    variants = set(dgbench.table().variant)
    assert len(variants) == 2 and all(variant.startswith("code=") for variant in variants)


@pytest.mark.slow
def test_large_studies_keep_no_weights_unless_asked():
    words = ("steps=3", "eval_every=1", "batch_size=4", "seed=range(4)")
    records = dgbench.run_study(*words)
    before = [(record.folder / store.RECORD).read_bytes() for record in records]
    assert not list(Path("results").rglob("*.safetensors"))
    dgbench.run_study(*words, "keep_weights=true")
    assert [(record.folder / store.RECORD).read_bytes() for record in records] == before
    direct = dgbench.run_study(*words[:-1], "results_dir=small")
    assert all(same_weights(weights_of(a), weights_of(b)) for a, b in zip(direct, records, strict=False))


@pytest.mark.slow
def test_the_full_study_is_counted_without_its_data():
    assert len(expand([], "domainbed", outline=True).runs) == 4320
    assert len(expand(["selection=leave-one-out"], "domainbed", outline=True).runs) == 10800


@pytest.mark.slow
def test_plan_launches_nothing_and_knows_what_is_done(cli):
    assert "4 runs: 0 done, 4 to do" in cli("plan", *SHORT[1:]).out and not Path("results").exists()
    cli(*SHORT)
    left = dgbench.plan_study(*SHORT[1:])
    assert (left.runs, left.to_do) == (4, 3) and left.seconds > 0 and left.results_bytes > 3 * 100_000


@pytest.mark.parametrize(
    ("words", "device", "local", "timed"),
    [
        (["steps=2"], "cpu", True, False),
        (["steps=1000000"], "cpu", True, True),
        (["steps=1000000"], "cpu", False, False),
        (["steps=1000000"], "cuda", True, False),
        (["steps=1000000", "seed=0,1"], "cuda", True, True),
    ],
)
def test_a_long_study_says_its_time_first(words, device, local, timed, monkeypatch, capsys):
    monkeypatch.setattr(plan, "choose_device", lambda _: torch.device(device))
    monkeypatch.setattr(plan, "describe_machine", lambda _: {"hardware": "a chip"})
    monkeypatch.setattr(plan, "probe", lambda _: Pace(1e-3, 0, 0, 0, ("ordinary",), 0))
    study = expand([*SHORT, *words])
    plan.announce(study, len(study.runs), study.runs, estimated=local)
    said = capsys.readouterr().err
    assert f"0 done, {len(study.runs)} to do" in said and ("Time: about" in said) == timed


def test_a_failed_probe_does_not_stop_a_study(monkeypatch, capsys):
    monkeypatch.setattr(plan, "probe", lambda _: 1 / 0)
    study = expand([*SHORT, "steps=1000000", "device=cpu"])
    plan.announce(study, 1, study.runs, estimated=True)
    assert "1 to do\nNo estimate, since the probe failed" in capsys.readouterr().err


def test_time_remaining_follows_the_pace_of_like_runs():
    done, waiting, half = (
        made_up(0.5),
        made_up(0.5, state="pending", steps=30),
        made_up(0.5, state="running", algorithm="ocr"),
    )
    waiting.progress, half.progress, half.seconds = 0, 0.5, 4
    assert seconds_left([done, waiting, half]) == pytest.approx(3 + 4)
    assert seconds_left([waiting]) is None
