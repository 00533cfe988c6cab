"""Each of DomainBed's methods against the numbers that its own classes gave. `make parity ARGS=--store` writes them."""

import json
import sys
from functools import cache

import pytest
import torch
from support import ALGORITHMS, ROOT, batch_of, task_for
from torch import nn

from dgbench.algorithms.sagm import SAGM
from dgbench.backbones.wrapper import Backbone
from dgbench.reporting.domainbed_names import method_name
from dgbench.reporting.published import TITLES

sys.path.append(str(ROOT / "benchmarks"))
import parity

STORED = json.loads(parity.STORED.read_text())
our_draws = cache(parity.our_draws)


def test_all_34_are_here_with_their_published_names():
    assert len(STORED) == 34 and set(map(method_name, STORED)) <= set(ALGORITHMS) <= set(TITLES)


@pytest.mark.parametrize("name", STORED)
def test_fourteen_steps_give_domainbeds_logits(name):
    expected = torch.tensor(STORED[name]["logits"], dtype=torch.float64)
    torch.testing.assert_close(parity.ours(name, STORED[name]["hparams"]), expected, atol=1e-8, rtol=0)
    assert name == "ERM" or (expected - torch.tensor(STORED["ERM"]["logits"])).abs().max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["PACS", "ColoredMNIST"])
def test_defaults_and_draws_are_domainbeds(dataset):
    for name, stored in STORED.items():
        assert not parity.unequal_draws(name, our_draws(dataset)[name], stored["draws"][dataset]), name


def test_sagm_follows_the_mean_of_two_gradients_and_updates_batch_norm_once():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh())
    model = SAGM(task_for(Backbone(net, [4], torch.zeros(4), torch.ones(4))), rho=0.5, alpha=0.1).double()
    batch = batch_of(torch.randn(3, 4, 4).double(), torch.randint(3, (3, 4)))
    model.backward(batch)
    weights, ours = list(model.parameters()), [weight.grad for weight in model.parameters()]
    assert net[1].num_batches_tracked == 1

    def gradient():
        return torch.autograd.grad(model.task.risks(model(batch.x), batch.y).mean(), weights)

    first = gradient()
    for weight, g in zip(weights, first, strict=True):
        weight.data += (0.5 / nn.utils.parameters_to_vector(first).norm() - 0.1) * g
    torch.testing.assert_close(ours, [(a + b) / 2 for a, b in zip(first, gradient(), strict=True)])
