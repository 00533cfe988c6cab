"""The methods against values that the peers' own code computed."""

import json

import pytest
import torch
from support import ROOT, batch_of, task_for
from torch import nn

from dgbench import AutomaticUpdateDomainWeightModule, InvariancePenaltyLoss, components
from dgbench.algorithms import mldg_first_order
from dgbench.backbones.wrapper import Backbone
from dgbench.config.compose import Composer
from dgbench.run import Component
from dgbench.training.update import train_step

REFERENCE = json.loads((ROOT / "tests/data/algorithms.json").read_text())


def double(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize("name", REFERENCE["algorithms"])
def test_six_updates_match(name, monkeypatch):
    expected = REFERENCE["algorithms"][name]
    settings, optimizer = expected["settings"], REFERENCE["optimizer"]
    config = Composer([f"algorithm={name}"]).configs()[0].config["algorithm"]
    config = {
        key: settings.get(key, value) for key, value in config.items() if key not in ("search", "scale_with_steps")
    }
    backbone = Backbone(nn.Sequential(nn.Linear(4, 5), nn.Tanh()), [4], torch.zeros(4), torch.ones(4))
    task = task_for(backbone, steps=6, batch_size=6, lr=optimizer["lr"], weight_decay=optimizer["weight_decay"])
    model = components.build(Component(config.pop("_target_"), config), task).double()
    layers = {"backbone": backbone.net[0], "head": model.head}
    weights = {
        f"{layer}.{kind}": getattr(module, kind) for layer, module in layers.items() for kind in ("weight", "bias")
    }
    for key, weight in weights.items():
        weight.data.copy_(double(REFERENCE["initial_weights"][key]))
    monkeypatch.setattr(mldg_first_order, "random_cycle", lambda _: settings["pairs"])
    model.split = lambda: (settings["meta_train"], settings["meta_test"])

    steps = zip(REFERENCE["x"], REFERENCE["y"], REFERENCE["x_strong"], strict=True)
    batches = [batch_of(double(x), torch.tensor(y), step, double(strong)) for step, (x, y, strong) in enumerate(steps)]
    losses = [train_step(model, batch)["loss"].item() for batch in batches]

    tolerance = 1e-4 if name == "ocr" else 1e-10  # OCR's authors add epsilons
    assert losses == pytest.approx(expected["loss"], abs=tolerance)
    for key, weight in weights.items():
        torch.testing.assert_close(weight.data, double(expected["weights"][key]), atol=tolerance, rtol=0)


def test_domain_weights_match():
    case = REFERENCE["domain_weights"]
    module = AutomaticUpdateDomainWeightModule(case["num_domains"], case["eta"], "cpu")
    for step in case["steps"]:
        module.update(double(step["losses"]), step["domains"])
        assert module.get_domain_weight(step["domains"]).tolist() == pytest.approx(step["weights_after"], abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(("eta", "steps"), [(1e30, 50), (1.0, 100_000)])
def test_domain_weights_stay_finite(eta, steps):
    module = AutomaticUpdateDomainWeightModule(3, eta, "cpu")
    losses, domains = torch.tensor([1.0, 50.0, 3.0]), torch.arange(3)
    for _ in range(steps):
        module.update(losses, domains)
    assert module.get_domain_weight([0, 1, 2]).tolist() == [0, 1, 0]
    assert module.get_domain_weight([0, 2]).tolist() == [0, 1]


@pytest.mark.parametrize("case", REFERENCE["invariance_penalty"]["cases"])
def test_invariance_penalty_matches(case):
    logits = double(case["logits"]).requires_grad_()
    penalty = InvariancePenaltyLoss()(logits, torch.tensor(case["labels"]))
    penalty.backward()
    assert penalty.item() == pytest.approx(case["penalty"], abs=1e-10)
    torch.testing.assert_close(logits.grad, double(case["gradient"]), atol=1e-10, rtol=0)
