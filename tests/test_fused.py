"""Without a GPU, cuDNN's two fused kernels and the CUDA graphs are spelled out in plain torch."""

import copy
from types import SimpleNamespace

import pytest
import timm
import torch
import torch.nn.functional as F
from support import flat, gradient_after, needs_gpu, resnet
from torch import nn

from dgbench.algorithms.base import risks
from dgbench.backbones import replay
from dgbench.backbones.fold import fold_batch_norms
from dgbench.backbones.fused import FusedResNet
from dgbench.backbones.replay import MAX_RECORDINGS
from dgbench.backbones.wrapper import batch_norms


def spell_out_kernels(monkeypatch):
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *conv: F.conv2d(*conv).relu())
    monkeypatch.setattr(
        torch, "cudnn_convolution_add_relu", lambda x, w, z, alpha, *rest: (F.conv2d(x, w, *rest) + alpha * z).relu()
    )


class PlainRecording:
    """Like a graph, it writes over its last pass and its last results."""

    def __init__(self, function, inputs):
        self.function, self.user = function, lambda: None
        self.inputs = [value.detach().clone().requires_grad_(value.requires_grad) for value in inputs]
        self.wanted = [value for value in self.inputs if value.requires_grad]
        self.output, self.of_output = (torch.empty_like(function(*self.inputs)) for _ in range(2))
        self.gradients = [torch.empty_like(value) for value in self.wanted]
        self.forward, self.backward = SimpleNamespace(replay=self.run), SimpleNamespace(replay=self.differentiate)

    def run(self):
        with torch.enable_grad():
            self.last = self.function(*self.inputs)
        self.output.copy_(self.last)

    def differentiate(self):
        found = torch.autograd.grad(self.last, self.wanted, self.of_output, retain_graph=True)
        torch._foreach_copy_(self.gradients, found)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def pair(request, monkeypatch):
    """Makes a fused ResNet that is replayed, and the same one called directly."""
    if request.param == "cpu":
        spell_out_kernels(monkeypatch)
        monkeypatch.setattr(replay, "Recording", PlainRecording)

    def make(*words):
        words += (f"device={request.param}", "dataset.image_size=32", "batch_size=2")
        replayed, direct = resnet(*words), resnet(*words)
        for setup in (replayed, direct):
            setup.algorithm.backbone.fuse()
        direct.algorithm.backbone.replay = None
        return replayed, direct

    return make


def folded(name):
    net = timm.create_model(name, num_classes=0).eval()
    fold_batch_norms(net)
    return net


@pytest.mark.parametrize("name", ["resnet18", "resnet26"])
def test_a_fused_resnet_has_the_same_values_and_derivatives(name, monkeypatch):
    spell_out_kernels(monkeypatch)
    torch.manual_seed(0)
    net, x = folded(name).double(), torch.randn(2, 3, 32, 32).double().requires_grad_()
    for norm in batch_norms(net):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean):
            values.uniform_(-1, 1)
        norm.running_var.uniform_(0.5, 1.5)

    def derivatives(function):
        z, inputs = function(x), [x, *net.parameters()]
        first = torch.autograd.grad(z.square().mean(), inputs, create_graph=True)
        return z, first, torch.autograd.grad(sum(part.square().sum() for part in first), inputs)

    assert FusedResNet.fits(net)
    torch.testing.assert_close(derivatives(FusedResNet(net)), derivatives(net))


@pytest.mark.parametrize("name", ["resnet10t", "seresnet18", "resnetblur18", "test_resnet", "test_vit"])
def test_other_architectures_are_not_fused(name):
    assert not FusedResNet.fits(folded(name))


def test_a_changed_network_is_not_fused():
    net = folded("resnet18")
    fused = FusedResNet(net)
    with net.layer2[0].conv1.register_forward_hook(print):
        assert not fused.matches(net)
    assert fused.matches(net)
    net.layer1[0].act1 = nn.Identity()
    assert not fused.matches(net)


@pytest.mark.parametrize("name", ["erm", "ocr", "mldg_first_order"])
def test_replaying_changes_no_bit(name, pair):
    replayed, direct = pair(f"algorithm={name}")
    assert torch.equal(gradient_after(replayed, 3), gradient_after(direct, 3))
    assert 0 < len(replayed.algorithm.backbone.replay.recordings) < MAX_RECORDINGS


def per_domain(model, batch):
    weights = list(model.parameters())
    return [flat(torch.autograd.grad(risk, weights, retain_graph=True)) for risk in risks(model(batch.x), batch.y)]


def second_order(model, batch):
    weights = list(model.parameters())
    first = torch.autograd.grad(risks(model(batch.x), batch.y).mean(), weights, create_graph=True)
    return torch.autograd.grad(flat(first).square().sum(), weights)


def many_passes(model, batch):
    inputs = [batch.x * (1 - number / 10) for number in range(MAX_RECORDINGS + 2)] + [batch.x[0, :1]]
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
def test_a_method_may_use_autograd_as_it_likes(use, pair):
    replayed, direct = pair()
    for step in range(2):
        ours, theirs = (flat(use(setup.algorithm, setup.sampler.batch(step))) for setup in (replayed, direct))
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
