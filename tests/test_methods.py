"""The methods without a reference file, against their definitions written out in NumPy."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from support import batch_of, task_for
from torch import nn

from dgbench.algorithms.base import random_cycle
from dgbench.algorithms.erm import ERM
from dgbench.algorithms.miro import MIRO
from dgbench.algorithms.mixstyle import MixStyle, mix_style
from dgbench.algorithms.mixup import Mixup
from dgbench.averaging.base import Moment
from dgbench.averaging.swad import SWAD
from dgbench.backbones.wrapper import Backbone
from dgbench.training.update import train_step


def build(method, *arguments, **settings):
    """Two 1 x 1 convolutions on 2 x 2 images, and a batch of 3 domains with 4 images each."""
    torch.manual_seed(0)
    net = nn.Sequential(OrderedDict(stem=nn.Conv2d(3, 4, 1), block=nn.Conv2d(4, 2, 1), flat=nn.Flatten()))
    backbone = Backbone(net, (3, 2, 2), torch.zeros(1), torch.ones(1), stages=["stem", "block"])
    model = method(task_for(backbone, steps=10, batch_size=4, lr=0.1, **settings), *arguments).double()
    return model, batch_of(torch.rand(3, 4, 3, 2, 2).double(), torch.tensor([[0, 0, 0, 1], [0, 1, 2, 0], [0, 0, 1, 0]]))


def array(tensor):
    return tensor.detach().numpy()


def linear(layer, x):
    return x @ array(layer.weight).T + array(layer.bias)


def conv(layer, x):
    return np.einsum("oc,nchw->nohw", array(layer.weight)[..., 0, 0], x) + array(layer.bias)[:, None, None]


def features(model, x):
    net = model.backbone.net
    return conv(net.block, conv(net.stem, x.reshape(-1, 3, 2, 2))).reshape(-1, 8)


def cross_entropies(logits, y):
    return -log_softmax(logits, 1)[np.arange(y.size), y.ravel()]


def test_mixup():
    model, batch = build(Mixup, 2.0)
    torch.manual_seed(1)
    pairs, shares = random_cycle(3), model.share.sample((3,)).tolist()
    x, y, expected = array(batch.x), array(batch.y), 0
    for (i, j), share in zip(pairs, shares, strict=True):
        logits = linear(model.head, features(model, share * x[i] + (1 - share) * x[j]))
        expected += (share * cross_entropies(logits, y[i]) + (1 - share) * cross_entropies(logits, y[j])).mean() / 3
    torch.manual_seed(1)
    assert model.loss(batch)["loss"].item() == pytest.approx(expected, abs=1e-12)
    assert sorted(i for i, _ in pairs) == sorted(j for _, j in pairs) == [0, 1, 2]


def test_mix_style():
    x, share = torch.rand(3, 2, 4, 4).double().requires_grad_(), torch.tensor([0.2, 0.9, 0.5]).double()
    partner, values, s = [2, 0, 1], array(x), array(share)[:, None, None, None]
    mean, std = values.mean((2, 3), keepdims=True), np.sqrt(values.var((2, 3), ddof=1, keepdims=True) + 1e-6)
    mixed_std = s * std + (1 - s) * std[partner]
    result = mix_style(x, torch.tensor(partner), share)
    np.testing.assert_allclose(array(result), (values - mean) / std * mixed_std + s * mean + (1 - s) * mean[partner])
    result.sum().backward()  # the statistics are constants
    np.testing.assert_allclose(array(x.grad), np.broadcast_to(mixed_std / std, values.shape))


def test_mixstyle_acts_in_training_only():
    plain, batch = build(ERM)
    always, never = build(MixStyle, 1.0, 5.0, 1)[0], build(MixStyle, 0.0, 5.0, 1)[0]
    assert always.loss(batch)["loss"] != plain.loss(batch)["loss"] == never.loss(batch)["loss"]
    assert torch.equal(always(batch.x), plain(batch.x))


def test_miro():
    model, batch = build(MIRO, 0.3, 10.0)
    np.testing.assert_allclose(np.log1p(np.exp(array(model.variances[0]))) + 1e-5, 0.1, rtol=1e-5)
    teacher = {name: value.clone() for name, value in model.teacher.state_dict().items()}
    before = [weight.clone() for weight in (model.head.bias, model.variances[0])]
    train_step(model, batch)
    train_step(model, batch)  # the first has no gap from the teacher
    moved = [
        (weight - start).abs().max().item()
        for weight, start in zip((model.head.bias, model.variances[0]), before, strict=True)
    ]
    assert moved == pytest.approx([0.2, 2.0], rel=0.3)  # Adam moves by about its rate
    assert all(torch.equal(value, teacher[name]) for name, value in model.teacher.state_dict().items())
    f = f_0 = array(batch.x).reshape(-1, 3, 2, 2)
    penalty = 0
    for name, raw in zip(("stem", "block"), model.variances, strict=True):
        f, f_0 = conv(getattr(model.backbone.net, name), f), conv(getattr(model.teacher.net, name), f_0)
        v = (np.log1p(np.exp(array(raw))) + 1e-5)[:, None, None]
        penalty += ((f - f_0) ** 2 / v + np.log(v)).mean() / 2
    risk = cross_entropies(linear(model.head, f.reshape(-1, 8)), array(batch.y)).mean()
    assert model.loss(batch)["loss"].item() == pytest.approx(risk + 0.3 * penalty, abs=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_swad_averages_every_step_of_the_valley(seed):
    random = np.random.default_rng(seed)
    losses = 1 + 0.01 * (np.arange(25) - random.integers(30)) ** 2 + random.random(25) * 0.4
    weights = random.random((25, 2))  # two steps per segment
    swad = SWAD(interval=2, patience=3, overfit_patience=4, tolerance=0.2)
    for step, weight in enumerate(weights.ravel()):
        swad.after_step(
            Moment(step, lambda weight=weight: {"w": torch.tensor(weight)}, lambda step=step: losses[step // 2])
        )

    start = next((i for i in range(23) if losses[i] == losses[i : i + 3].min()), None)
    if start is None:
        assert swad.weights()["w"].item() == pytest.approx(weights[-1].mean())
        return
    threshold = 1.2 * losses[start : start + 3].mean()
    end = next((i for i in range(start, 25) if losses[i : i + 4].min() > threshold), 25)
    assert swad.weights()["w"].item() == pytest.approx(weights[start:end].mean())
