"""Methods with procedures of their own, against what DomainBed's classes and the CoTTA authors' code computed.

Both sides ran in float64 from the weights of `fill` and the draws of `fixed_draws`. DomainBed leaves ARM's context
network out of its optimizer; it was added there.
"""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import ROOT, batch_of, task_for
from torch import nn

from dgbench.adaptation.base import Target
from dgbench.adaptation.cotta import CoTTA
from dgbench.algorithms.arm import ARM
from dgbench.algorithms.cdann import CDANN
from dgbench.algorithms.dann import DANN
from dgbench.algorithms.erm import ERM
from dgbench.algorithms.fish import Fish
from dgbench.algorithms.sagnet import SagNet
from dgbench.backbones.wrapper import Backbone
from dgbench.training.update import train_step

STEPS, STREAM = 9, 400
ADVERSARY = {"weight": 0.7, "width": 6, "depth": 2, "dropout": 0.0, "d_steps": 2, "grad_penalty": 0.3, "beta1": 0.5}
ADVERSARY |= {"lr_d": 0.02, "weight_decay_d": 0.003}
METHODS = {
    "dann": (DANN, ADVERSARY),
    "cdann": (CDANN, ADVERSARY),
    "fish": (Fish, {"meta_lr": 0.3}),
    "sagnet": (SagNet, {"weight": 0.4}),
    "arm": (ARM, {"support": 2, "width": 64}),
}


def wave(*shape, phase=0):
    return (torch.arange(np.prod(shape), dtype=torch.float64).square() * 0.37 + phase).sin().view(shape)


def fill(model):
    """Each weight follows from its shape alone, so the two projects need not name them alike."""
    for weight in model.double().parameters():
        weight.data.copy_(wave(*weight.shape, phase=1) / weight[0].numel() ** 0.5)
    return model


def network(channels=3):
    return nn.Sequential(nn.Conv2d(channels, 4, 2), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(16, 5))


def images(step, *shape):
    return wave(*shape, 3, 3, 3, phase=step)


def labels(step):
    return (wave(3, 4, phase=step) * 99).long() % 3


def fixed_draws(patch):
    patch.setattr(torch, "rand", lambda images, _: torch.linspace(0.1, 0.9, images, dtype=torch.float64)[:, None])
    patch.setattr(torch, "randperm", lambda images: torch.arange(images).roll(5))


def build(method, **options):
    backbone = Backbone(network(), (3, 3, 3), torch.zeros(3, 1, 1), torch.ones(3, 1, 1))
    return fill(method(task_for(backbone, steps=STEPS, lr=0.01, weight_decay=0.001), **options))


@pytest.fixture(scope="module")
def expected():
    return json.loads((ROOT / "tests/data/peers.json").read_text())


@pytest.mark.parametrize("name", METHODS)
def test_nine_updates_give_domainbeds_model(name, expected, monkeypatch):
    fixed_draws(monkeypatch)
    model = build(METHODS[name][0], **METHODS[name][1])
    for step in range(STEPS):
        train_step(model, batch_of(images(step, 3, 4), labels(step), step))
    np.testing.assert_allclose(model.eval().predict(images(99, 4)).detach(), expected[name], atol=1e-8, rtol=0)


def test_cotta_follows_its_authors_over_a_long_stream(expected):
    options = {"batch_size": 4, "lr": 1e-3, "decay": 0.999, "restore": 0.01, "confidence": 0, "views": 1}
    cotta, stream = CoTTA(build(ERM), **options, ocr=0, lambda_0=0), images(0, 4 * STREAM)
    # The student starts at its teacher, where only rounding gives it a gradient, so both sides give it a push.
    cotta.model.head.weight.data *= 0.5
    target = Target(SimpleNamespace(plain=lambda rows: stream[rows]), np.arange(len(stream)), None, None)
    unadapted = cotta.teacher(stream[-4:]).detach()
    torch.manual_seed(0)
    last = cotta.logits(target, None)[-4:]
    np.testing.assert_allclose(last, expected["cotta"], atol=1e-8, rtol=0)
    assert (last - unadapted).abs().max() > 0.01 and cotta.notes(target) == []
