import copy
import gc

import pytest
import torch
from support import ALGORITHMS, SHORT, folder, make_tree, needs_gpu, one_run, same_weights, weights_of

import dgbench
from dgbench.algorithms.base import risks
from dgbench.backbones.replay import MAX_RECORDINGS
from dgbench.backbones.wrapper import batch_norms
from dgbench.data.dataset import dataset_of
from dgbench.selection import kept
from dgbench.store import Record
from dgbench.training.evaluate import score
from dgbench.training.setup import Setup
from dgbench.training.trainer import Trainer

pytestmark = needs_gpu

RESNET = ("backbone=resnet18", "backbone.pretrained=false", "dataset.image_size=64", "freeze_bn=true")
RESNET += ("precision=bf16", "fuse=true")


def resnet(*words):
    setup = Setup(one_run(*SHORT, *RESNET, "lr=1e-4", *words))
    for norm in batch_norms(setup.algorithm):
        norm.weight.data.clamp_(min=0.5)  # timm starts each block's last one at 0
    return setup


def flat(gradients):
    return torch.cat([gradient.flatten() for gradient in gradients]).double()


def gradient_after(setup, steps):
    for step in range(steps):
        torch.manual_seed(step)
        setup.algorithm.update(setup.sampler.batch(step, strong=True))
    return flat(weight.grad for weight in setup.algorithm.backbone.parameters())


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_gpu_starts_where_a_cpu_does(name):
    words = (*SHORT, f"algorithm={name}", "checkpoint_seconds=0")
    cpu, gpu = (dgbench.run_study(*words, f"device={device}", f"results_dir={device}")[0] for device in ("cpu", "cuda"))
    assert gpu.environment["device"] == "cuda" and gpu.training[0] == pytest.approx(cpu.training[0], abs=0.02)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_fused_gradients_agree_with_fp32_and_a_step_never_waits(name):
    setup, exact = resnet(f"algorithm={name}"), resnet(f"algorithm={name}", "precision=fp32")
    assert setup.algorithm.backbone.fused and not exact.algorithm.backbone.fused
    assert torch.cosine_similarity(gradient_after(setup, 1), gradient_after(exact, 1), 0) > 0.98
    gradient_after(setup, 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient_after(setup, 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", ["erm", "ocr", "mldg_first_order"])
def test_replaying_changes_no_bit(name):
    replayed, direct = resnet(f"algorithm={name}"), resnet(f"algorithm={name}")
    direct.algorithm.backbone.replay = None
    assert torch.equal(gradient_after(replayed, 4), gradient_after(direct, 4))
    assert 0 < len(replayed.algorithm.backbone.replay.recordings) < MAX_RECORDINGS


def per_domain(model, batch):
    weights = list(model.parameters())
    return [flat(torch.autograd.grad(risk, weights, retain_graph=True)) for risk in risks(model(batch.x), batch.y)]


def second_order(model, batch):
    weights = list(model.parameters())
    first = torch.autograd.grad(risks(model(batch.x), batch.y).mean(), weights, create_graph=True)
    return torch.autograd.grad(flat(first).square().sum(), weights)


def many_passes(model, batch):
    inputs = [batch.x * (1 - number / 10) for number in range(MAX_RECORDINGS + 2)] + [batch.x[0, :3]]
    return torch.autograd.grad(sum(model(x).square().mean() for x in inputs), list(model.parameters()))


def of_pixels(model, batch):
    x = batch.x.clone().requires_grad_()
    return torch.autograd.grad(model(x).square().mean(), x)


def of_a_copy(model, batch):
    model(batch.x)
    twin = copy.deepcopy(model)
    twin.backbone.net.conv1.weight.data.neg_()
    return torch.autograd.grad(twin(batch.x).square().mean(), list(twin.parameters()))


def transformed(model, batch):
    return [torch.func.grad(lambda x: model(x).square().mean())(batch.x)]


@pytest.mark.parametrize("use", [per_domain, second_order, many_passes, of_pixels, of_a_copy, transformed])
def test_a_method_may_use_autograd_as_it_likes(use):
    replayed, direct = resnet(), resnet()
    direct.algorithm.backbone.replay = None
    for step in range(2):
        ours, theirs = (flat(use(setup.algorithm, setup.sampler.batch(step))) for setup in (replayed, direct))
        assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_a_resnet_resumes_exactly_and_its_export_repeats_its_scores(cli):
    make_tree("own", images=15)
    words = (*folder(), *RESNET, "target=a", "steps=7")
    (whole,) = dgbench.run_study(*words)
    run = one_run(*words, "results_dir=cut")
    run.folder.mkdir(parents=True)
    trainer = Trainer(Record(run, run.folder, "running"))
    trainer.train(until=3)
    trainer.save_checkpoint()
    (resumed,) = dgbench.run_study(*words, "results_dir=cut")
    assert resumed.loss == whole.loss and same_weights(weights_of(resumed), weights_of(whole))

    cli("export")
    model, dataset = dgbench.load_model("model.safetensors"), dataset_of(run)
    for column, rows in enumerate(dataset.scored_parts(run).values()):
        result = score(model.logits(dataset.catalog.table.path[rows].tolist()), dataset.catalog.labels[rows])
        assert result.loss == pytest.approx(whole.loss[kept(whole).evaluation][column], rel=1e-5)


def test_runs_give_back_their_memory():
    def reserved_after(seeds):
        dgbench.run_study(*SHORT, *RESNET, f"seed={seeds}", "keep_weights=false")
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    before = reserved_after("0,1")
    assert reserved_after("range(2,8)") < before + 100e6  # one run's graphs hold more than that


@pytest.mark.parametrize("lever", ["compile=true", "compile=cuda_graphs", "data_on_device=true"])
def test_a_gpu_lever_changes_no_result(lever):
    words = (*SHORT, "algorithm=erm,ocr,mldg_first_order", "device=cuda")
    for plain, fast in zip(
        dgbench.run_study(*words), dgbench.run_study(*words, lever, "results_dir=fast"), strict=True
    ):
        assert fast.loss[-1] == pytest.approx(plain.loss[-1], abs=0.02)
