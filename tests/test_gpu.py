import gc

import pytest
import torch
from support import (
    ALGORITHMS,
    BF16_RESNET,
    SHORT,
    folder,
    gradient_after,
    make_tree,
    needs_gpu,
    one_run,
    resnet,
    same_weights,
    weights_of,
)

import dgbench
from dgbench.datasets.dataset import cast_of, dataset_of
from dgbench.selection import kept
from dgbench.speed import replay
from dgbench.store import Record
from dgbench.study.session import Session
from dgbench.training.evaluate import score

pytestmark = needs_gpu


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_gpu_starts_where_a_cpu_does(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # torch's default keeps 10 bits of a factor
    words = (*SHORT, f"algorithm={name}", "checkpoint_seconds=0")
    cpu, gpu = (dgbench.run_study(*words, f"device={device}", f"results_dir={device}")[0] for device in ("cpu", "cuda"))
    assert gpu.environment["device"] == "cuda" and gpu.training[0] == pytest.approx(cpu.training[0], abs=0.02)


def bf16_cosine(name, device):
    words = f"algorithm={name}", f"device={device}", "head_steps=0"
    steps = 2 if name == "adrmx" else 1  # its discriminator goes first
    return torch.cosine_similarity(
        *(gradient_after(resnet(*words, f"precision={p}"), steps) for p in ("bf16", "fp32")), 0
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_bf16_gradients_agree_with_fp32(name):
    # These take the signs of gradients, which any rounding flips near 0. A CPU's bf16 shows how much that costs.
    least = bf16_cosine(name, "cpu") - 0.02 if name in ("andmask", "sandmask", "fish") else 0.98
    assert bf16_cosine(name, "cuda") > least


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_step_never_waits(name):
    setup = resnet(f"algorithm={name}", "head_steps=0")
    gradient_after(setup, 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient_after(setup, 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_resnet_resumes_exactly_and_its_export_repeats_its_scores(cli):
    make_tree("own", images=15)
    words = (*folder(), *BF16_RESNET, "target=a", "steps=7")
    (whole,) = dgbench.run_study(*words)
    run = one_run(*words, "results_dir=cut")
    run.folder.mkdir(parents=True)
    session = Session(Record(run, run.folder, "running"))
    session.train(until=3)
    session.checkpoints.save()
    (resumed,) = dgbench.run_study(*words, "results_dir=cut")
    assert resumed.loss == whole.loss and same_weights(weights_of(resumed), weights_of(whole))

    cli("export")
    model, dataset = dgbench.load_model("model.safetensors"), dataset_of(run)
    for column, rows in enumerate(dataset.fold(cast_of(run)).scored.values()):
        result = score(model.logits(dataset.catalog.table.path[rows].tolist()), dataset.catalog.labels[rows])
        assert result.loss == pytest.approx(whole.loss[kept(whole).evaluation][column], rel=1e-5)


def test_runs_give_back_their_memory():
    def reserved_after(seeds):
        dgbench.run_study(*SHORT, *BF16_RESNET, f"seed={seeds}", "keep_weights=false")
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    before = reserved_after("0,1")
    assert reserved_after("range(2,8)") < before + 100e6  # six runs' weights and moments are 800 MB


@pytest.mark.parametrize("name", ["erm", "ocr", "mldg", "mldg_first_order", "fish", "dann", "sagm"])
def test_graphs_change_no_result(name, monkeypatch):
    words = (*SHORT, *BF16_RESNET, f"algorithm={name}")
    (replayed,) = dgbench.run_study(*words)
    monkeypatch.setattr(replay, "MOST_SHAPES", 0)
    (launched,) = dgbench.run_study(*words, "results_dir=launched")
    assert replayed.loss == launched.loss and same_weights(weights_of(replayed), weights_of(launched))
