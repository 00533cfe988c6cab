import errno
import gc
import os
import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import (
    ALGORITHMS,
    SHORT,
    folder,
    make_tree,
    one_run,
    opt_in,
    picture,
    same_weights,
    weights_of,
    write_method,
)

import dgbench
from dgbench.backbones import timm_models
from dgbench.backbones.wrapper import batch_norms
from dgbench.selection import kept, validation
from dgbench.training.model import CPU, make_backbone
from dgbench.training.setup import Setup
from dgbench.training.state import held, snapshot
from dgbench.training.update import train_step

RESNET = ("backbone=resnet18", "backbone.pretrained=false", "dataset.image_size=32", "freeze_bn=true", "target=rot0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algorithm=mldg sources=rot0", "two source domains"),
        ("algorithm=mldg_first_order sources=rot0", "two source domains"),
        ("algorithm=irm batch_size=1", "batch_size=2"),
        ("algorithm=mixstyle backbone=mlp", "feature maps or tokens"),
        ("algorithm=miro protocol=frozen", "trainable backbone"),
        ("adapt=bn backbone=mlp", "batch norm"),
        ("attack=pgd protocol=frozen", "needs pixels"),
        ("algorithm=irn", "unknown algorithm 'irn'; choose from: adrmx, andmask"),
        ("backbone=resnet19", "resnet18"),
        ("setps=3", "steps"),
        ("+setps=3", "unknown key 'setps'"),
        ("algorithm.eta=1", "unknown key 'algorithm.eta' for algorithm=erm"),
        ("algorithm=irm algorithm.weight=1", "algorithm.penalty_weight"),
        ("algorithm=irm +algorithm.weight=1", "it takes penalty_weight, anneal_steps"),
        ("algorithm=irm algorithm.penalty_weight=big", "must be a number"),
        ("momentum=0.5", "optimizer=sgd"),
        ("target=rot90", "unknown target 'rot90'; choose from: rot0, rot20"),
        ("target=rot0 sources=rot0", "leave no run"),
        ("steps=0", "steps must be a whole number, 1 or more"),
        ("lr=-1", "above 0"),
        ("lr=[", "["),
        ("seed=x", "seed must be"),
        ("seed=range(999999999)", "between 1 and"),
        ("precision=fp16", "auto, bf16, fp32"),
        ("device=cuda:99", "not available"),
        ("dataset=folder", "dataset.path needs a value"),
        ("dataset=folder dataset.path=nowhere", "is not a folder"),
        ("augment.ordinary.crop=[2,3]", "crop must be"),
        ("+augment.ordinary.rotate=5", "it takes crop, zoom"),
        ("~lr", "not a command"),
        ("+adapt=tnet", "unknown adapt"),
        ("algorithm=erm,irm algorithm.eta=1", "unknown key 'algorithm.eta'"),
        ("-cn dmeo", "unknown study 'dmeo'"),
        ("reprot", "not a command"),
        ("report nowhere", "no runs"),
        ("status", "no runs"),
    ],
)
def test_a_mistake_gets_one_line_before_training(words, message, cli):
    lines = cli(*words.split(), fails=True).err.splitlines()
    assert len(lines) == 1 and message in lines[0]
    assert not Path("results").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mldg", "mldg_first_order"])
def test_mldg_learns_from_two_sources_and_updates_batch_norm(name):
    (record,) = dgbench.run_study(f"algorithm={name}", "sources=[rot0,rot20]", "steps=50", "eval_every=49")
    assert validation(record)[-1] > 0.7
    assert weights_of(record)["backbone.net.block1.1.running_mean"].abs().min() > 0


def test_second_order_mldg_runs_on_a_vit():
    words = ("backbone=test_vit", "backbone.pretrained=false", "dataset.image_size=32", "algorithm=mldg")
    assert dgbench.run_study(*words, *SHORT, "steps=2")[0].state == "done"


def test_divergence_is_a_result(cli):
    body = """
    def loss(self, batch):
        return {"loss": risks(self(batch.x), batch.y).mean() * (float("nan") if batch.step == 3 else 1)}
    """
    write_method("explodes", body)
    output = cli("algorithm=explodes", *SHORT).out
    assert (
        "later diverged: explodes" in output
        and "Lost a seed to divergence" in cli("report", "--selection", "oracle").out
    )
    results = dgbench.load_results()
    assert set(results.state) == {"diverged"} and set(results.step) == {0, 2}
    assert "1 done, 0 to do" in cli("algorithm=explodes", *SHORT).err


@pytest.mark.parametrize("extra", ["algorithm=erm", "algorithm=swad", "protocol=frozen"])
def test_the_target_steers_nothing(extra):
    words = (
        *folder(),
        "target=b",
        "steps=12",
        extra,
        *(["algorithm=ocr"] if "frozen" in extra else ["freeze_bn=false"]),
    )
    tree = make_tree("own")
    (before,) = dgbench.run_study(*words)
    shutil.rmtree(tree / "b")
    for number in range(17):
        (tree / "b" / ("cat", "dog")[number % 2]).mkdir(parents=True, exist_ok=True)
        picture(number, 2, size=(50, 31)).save(tree / "b" / ("cat", "dog")[number % 2] / f"{number}.png")
    (after,) = dgbench.run_study(*words)
    assert after.run.id != before.run.id and after.accuracy != before.accuracy
    assert after.training == before.training and kept(after).step == kept(before).step
    assert same_weights(weights_of(after), weights_of(before))


def test_the_order_of_runs_changes_nothing():
    forward = dgbench.run_study(*SHORT, "algorithm=mixup,dann", "seed=0,1", "dropout=0.5")
    backward = dgbench.run_study(*SHORT, "algorithm=dann,mixup", "seed=1,0", "dropout=0.5", "results_dir=other")
    assert [record.loss for record in forward] == [record.loss for record in reversed(backward)]


def test_folded_batch_norm_is_the_same_function(monkeypatch):
    folded = make_backbone(one_run(*RESNET, "precision=fp32"), CPU).double()
    for norm in batch_norms(folded):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            values.uniform_(0.5, 1.5)
    plain = timm.create_model("resnet18", num_classes=0).double().eval()
    plain.load_state_dict(folded.net.state_dict())
    x, before = torch.rand(2, 3, 32, 32).double(), snapshot(folded)
    expected = plain((x - folded.mean) / folded.std)
    monkeypatch.delattr(torch.nn.functional, "batch_norm")  # all 20 are folded
    for z in (folded.train()(x), expected):
        z.square().mean().backward()
    for ours, theirs in zip(folded.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert same_weights(snapshot(folded), before)


def test_bf16_keeps_the_head_in_fp32_and_the_gradients_direction():
    gradients = []
    for precision in ("bf16", "fp32"):
        setup = Setup(one_run(*RESNET, "batch_size=4", f"precision={precision}"))
        assert setup.algorithm.backward(setup.sampler.batch(0))["loss"].dtype == torch.float32
        assert setup.environment["precision"] == precision
        gradients.append(torch.cat([weight.grad.flatten() for weight in setup.algorithm.parameters()]).double())
    assert 0.98 < torch.cosine_similarity(*gradients, 0) < 1 - 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_step_never_reads_from_the_device(name):
    """The meta device holds no values, so anything that would make the host wait for a GPU raises there."""
    make_tree("own")
    setup, meta = (
        Setup(
            one_run(
                *folder(),
                "target=a",
                f"algorithm={name}",
                "dataset.image_size=32",
                "algorithm.stages=1" if name == "mixstyle" else "seed=0",
            )
        ),
        torch.device("meta"),
    )
    setup.views.device = meta
    sampler = replace(setup.sampler, device=meta)
    model = setup.algorithm.to(meta)
    for optimizer in (model.optimizer, *held(model, torch.optim.Optimizer).values()):
        optimizer.step = lambda: None  # the fused ones do not run there
    for step in (0, 1, 3):  # an adversary's turn and the network's, and past any warm-up
        assert {term.device for term in train_step(model, sampler.batch(step, strong=True)).values()} == {meta}
    assert meta in {weight.grad.device for weight in model.backbone.parameters() if weight.grad is not None}


@pytest.mark.slow
def test_weights_from_a_file(cli):
    weights = timm.create_model("resnet18").state_dict()
    torch.save(weights, "good.pth")
    run = one_run(*RESNET, "backbone.weights=good.pth")
    assert torch.equal(make_backbone(run, CPU).net.layer4[1].conv2.weight, weights["layer4.1.conv2.weight"])
    shutil.copy("good.pth", "moved.pth")
    assert one_run(*RESNET, "backbone.weights=moved.pth").id == run.id
    save_file({name: value for name, value in weights.items() if "layer4" not in name}, "part.safetensors")
    assert one_run(*RESNET, "backbone.weights=part.safetensors").id != run.id
    assert "lacks weights" in cli(*RESNET, "backbone.weights=part.safetensors", fails=True).err
    torch.save(timm.create_model("resnet34").state_dict(), "deeper.pth")
    assert "no place for" in cli(*RESNET, "backbone.weights=deeper.pth", fails=True).err


def test_weights_that_cannot_be_fetched_stop_the_run(cli, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    timm_models._published.cache_clear()
    assert "backbone.weights=FILE" in cli("backbone=resnet18", fails=True).err


@opt_in("DGBENCH_TEST_NETWORK", "published weights")
@pytest.mark.parametrize("backbone", ["resnet18", "dinov2_small"])
def test_published_weights_give_timms_features(backbone):
    run = one_run(f"backbone={backbone}", "dataset.image_size=56", "target=rot0", "precision=fp32", "freeze_bn=true")
    options = {"img_size": 56} if "dino" in backbone else {}
    theirs = timm.create_model(run.values["backbone.model"], pretrained=True, num_classes=0, **options).eval()
    x, (mean, std) = (
        torch.rand(2, 3, 56, 56),
        torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None],
    )
    torch.testing.assert_close(make_backbone(run, CPU)(x), theirs((x - mean) / std), atol=1e-3, rtol=1e-3)


def test_out_of_memory_fails_that_run(cli):
    write_method("greedy", "def loss(self, batch):\n    return {'loss': torch.empty(2**50).sum()}")
    assert "allocate" in cli("algorithm=greedy,erm", *SHORT, fails=True).err
    assert set(dgbench.load_results().algorithm) == {"erm"}


def test_a_full_disk_fails_that_run(cli, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", lambda *arguments: (patch.setattr(os, "fsync", full), full()))
        assert "No space left" in cli(*SHORT, "checkpoint_seconds=0", fails=True).err
    assert not list(Path("results").rglob("*.partial"))
    assert "erm" in cli(*SHORT).out


@pytest.mark.slow
def test_hundreds_of_runs_leak_nothing():
    def usage(seeds):
        dgbench.run_study(*folder(), "backbone=mlp", "backbone.hidden=[512]", "steps=1", f"seed={seeds}")
        gc.collect()
        return psutil.Process().memory_info().rss, psutil.Process().num_fds()

    make_tree("own")
    (memory, files), (memory_after, files_after) = usage("range(10)"), usage("range(10,80)")
    assert memory_after - memory < 50e6 and files_after <= files  # 210 models and their optimizers would be 1.3 GB


def test_frozen_features_are_computed_once_and_only_when_needed():
    def stamps():
        return {path: path.stat().st_mtime_ns for path in Path("cache/features").glob("*/*.npz")}

    words = ("protocol=frozen", "steps=60", "eval_every=59")
    (record,) = dgbench.run_study(*words, "target=rot0")
    assert validation(record)[-1] > 0.7
    first = stamps()
    dgbench.run_study(*words, "steps=2", "algorithm=irm,ocr", "seed=1", "draw=0,1")
    assert len(first) == 2 and len(stamps()) == 3 and first.items() <= stamps().items()
    assert "protocol frozen" in dgbench.report()


@pytest.mark.slow
def test_the_penalties_defeat_the_spurious_colour():
    records = dgbench.run_study("algorithm=erm,irm,vrex", "seed=0", "batch_size=2000", study="spurious")
    target = dgbench.table(records, selection="oracle").query("target == 'flipped'").set_index("algorithm")["mean"]
    assert target["vrex"] > target["erm"] + 40 and target["irm"] > target["erm"] + 20
    assert all(record.curve(name, "out")[-1] > 0.6 for record in records for name in record.run.sources)
