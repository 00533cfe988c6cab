"""Damaged files, moved data, and machines that cannot do what is asked."""

import errno
import fcntl
import os
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from support import SHORT, folder, make_tree, one_run, picture, same_weights, weights_of

import dgbench
from dgbench.datasets import dataset
from dgbench.store import Record
from dgbench.study.session import Session
from dgbench.training.gpus import require_kernels

HARMS = {
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "partly zeroed": lambda data: data[: len(data) // 3] + bytes(len(data) // 3) + data[len(data) // 3 * 2 :],
    "emptied": lambda data: b"",
}


@pytest.fixture(params=HARMS)
def harm(request):
    def damage(pattern):
        assert (paths := list(Path().glob(pattern)))
        for path in paths:
            path.write_bytes(HARMS[request.param](path.read_bytes()))

    return damage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "protocol"),
    [
        ("images/*/*.bin", "digits"),
        ("images/*/*.keys", "digits"),
        ("features/*/*.npz", "frozen"),
        ("surveys/*", "digits"),
    ],
)
def test_a_damaged_cache_is_rebuilt(pattern, protocol, harm, capsys):
    make_tree("own")
    words = (*folder(), "target=a", f"protocol={protocol}")
    (before,) = dgbench.run_study(*words)
    harm(f"cache/{pattern}")
    assert dgbench.run_study(*words, "results_dir=again")[0].loss == before.loss
    capsys.readouterr()
    assert (
        dgbench.run_study(*words, "results_dir=third")[0].loss == before.loss
        and "damaged" not in capsys.readouterr().err
    )


@pytest.mark.slow
def test_a_damaged_checkpoint_starts_the_run_again(harm, capsys):
    session = Session(Record(run := one_run(*SHORT), run.folder, "running"))
    session.train(until=3)
    session.checkpoints.save()
    harm("results/runs/*/checkpoint.pt")
    (again,), (whole,) = dgbench.run_study(*SHORT), dgbench.run_study(*SHORT, "results_dir=whole")
    assert again.loss == whole.loss and "starts again" in capsys.readouterr().err


@pytest.mark.slow
def test_damaged_predictions_are_named_and_the_rest_is_reported(harm, cli):
    hurt, sound = dgbench.run_study(*SHORT, "algorithm=erm,vrex")
    harm(f"{hurt.folder}/predictions.npz")
    output = cli("report", "--table", "metrics", "--format", "csv")
    assert output.err.count(hurt.run.id) == 1
    assert dgbench.table(name="metrics").query("metric == 'macro_f1'")["mean"].isna().tolist() == [True, False]
    assert set(dgbench.load_predictions().run) == {sound.run.id}


@pytest.mark.slow
def test_damaged_weights_are_named_and_trained_again(harm, cli):
    (record,) = dgbench.run_study(*SHORT)
    before = {name: weight.clone() for name, weight in weights_of(record).items()}
    harm(f"{record.folder}/weights-*")
    assert f"{record.run.id}/weights" in cli("export").err and same_weights(weights_of(record), before)
    harm("model.safetensors")
    assert "model.safetensors" in cli("predict", "model.safetensors", make_tree("own"), fails=True).err


def test_export_after_the_data_moved(cli):
    make_tree("own")
    cli(*folder(), "target=none", "keep_weights=false")
    shutil.move("own", "new place")
    dataset._last.clear()
    assert "dataset.path=" in cli("export", fails=True).err
    assert "Wrote" in cli("export", "dataset.path=new place").err


@pytest.mark.slow
@pytest.mark.parametrize("keep", [True, False])
def test_each_choice_that_export_offers_works_and_the_current_one_is_marked(keep, cli):
    tree = make_tree("my data", domains=("Leeds, UK", "b", "c"))
    words = (*folder("my data"), "target=Leeds, UK", f"keep_weights={keep}")
    cli(*words)
    picture(77).save(tree / "b/cat/new.png")
    for more in (["draw=0,1"], ["clip_norm=1"], ["eval_every=1"], ["target=b"], ["draw=0,1", "lr=5e-5"]):
        cli(*words, *more)
    lines = cli("export", fails=True).err.splitlines()[1:]
    offers = [shlex.split(line, comments=True) for line in lines]
    assert len(lines) == 6 and sum("# the current data" in line for line in lines) == 5 and all(offers) == keep
    for offer in filter(None, offers):
        assert "Wrote" in cli("export", *offer, "--force").err


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose torch has no GPU")
@pytest.mark.parametrize("sign", ["nvidia-smi", "SLURM_JOB_GPUS"])
def test_a_gpu_that_torch_cannot_use_is_refused(sign, cli, monkeypatch, tmp_path):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if sign == "nvidia-smi":
        Path(sign).write_text("#!/bin/sh\necho Tesla T4, 470.82\n")
        Path(sign).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    else:
        monkeypatch.setenv(sign, "0")
    message = cli(*SHORT, fails=True).err
    assert sign in message and "whl/cu126" in message and not Path("results").exists()
    cli(*SHORT, "device=cpu")


@pytest.mark.parametrize(
    ("card", "runs"), [((7, 0), False), ((7, 5), True), ((8, 9), True), ((11, 0), False), ((13, 0), True)]
)
def test_a_card_that_the_wheel_has_no_kernels_for_is_refused(card, runs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "V100")
    if runs:
        assert require_kernels(torch.device("cuda")) is None
    else:
        with pytest.raises(dgbench.UserError, match="no kernels for the V100.*cu126"):
            require_kernels(torch.device("cuda"))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock_is_refused(code, cli, monkeypatch):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        assert "has no flock" in cli(*SHORT, fails=True).err
    assert "0 done, 1 to do" in cli(*SHORT).err
