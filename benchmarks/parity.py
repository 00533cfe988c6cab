"""DomainBed's classes beside dgbench's, from the same weights, batches and random draws, in float64.

Usage: python benchmarks/parity.py CHECKOUT [--store]. DomainBed's Fishr needs backpack-for-pytorch.
"""

import argparse
import contextlib
import io
import itertools
import json
import math
import sys
import types
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from dgbench import Batch, Task, components
from dgbench.averaging.base import Moment
from dgbench.averaging.sma import SMA
from dgbench.backbones.wrapper import Backbone
from dgbench.config.compose import Composer
from dgbench.config.domains import Roles
from dgbench.config.request import make_request
from dgbench.config.template import Template
from dgbench.hashing import seed_hash
from dgbench.reporting.domainbed_names import DATASETS, OWN, method_name, translated
from dgbench.run import Component
from dgbench.training.state import live_weights, restore
from dgbench.training.update import train_step

STORED = Path(__file__).parent.parent / "tests/data/domainbed.json"
TOLERANCE = 1e-8
STEPS, DOMAINS, IMAGES, CLASSES, WIDTH = 14, 3, 6, 3, 16
HEAD_STEPS, AVERAGE_FROM = 3, 7  # of ERM++
# Under DomainBed's names. Every warm-up ends early, and every term is large enough to show.
HPARAMS: dict[str, Any] = {
    **{
        "lr": 0.01,
        "weight_decay": 0.001,
        "batch_size": IMAGES,
        "lr_g": 0.01,
        "weight_decay_g": 0.001,
        "freeze_bn": True,
    },
    **dict.fromkeys([f"{name}_anneal_iters" for name in ("irm_penalty", "vrex_penalty", "rdm_penalty", "penalty")], 4),
    **{"ib_penalty_anneal_iters": 7, "eqrm_burnin_iters": 4, "iters": 4, "linear_steps": HEAD_STEPS - 1},
    **{"irm_lambda": 3.0, "ib_lambda": 2.0, "lambda": 0.7, "penalty": 0.5, "cos_lambda": 0.3, "groupdro_eta": 0.5},
    **{"lr_d": 0.2, "weight_decay_d": 0.003, "grad_penalty": 0.3, "mlp_width": 6, "mlp_depth": 4, "linear_lr": 0.03},
    **{"tau": 0.4, "k": 0.01, "mtl_ema": 0.7, "delta": 0.05, "rdm_lr": 0.004, "eqrm_lr": 0.004, "variance_weight": 0.2},
    "urm_discriminator_lr": 0.02,
}
# Where DomainBed's code departs from a method's paper, it is mended first: what it has, and what it gets.
MENDS = {
    "MLDG": {"split_meta_train_test(minibatches, self.num_meta_test)": "random_pairs_of_minibatches(minibatches)"},
    "MTL": {".normal_()": ""},
    "TRM": {"h_estimate = v\n": "h_estimate = v.clone()\n", "[Q, i].data.detach()": "[Q, i].clone()"},
    "ADRMX": {"perm[:2]": "indices[perm[:2]]"},
}
IN_FLOAT64_ON_A_CPU = {".cuda()": "", "float32": "float64", ".float()": ".double()"}
UNTRAINED = {"ARM": "context_net", "SelfReg": "cdpl"}  # left out of its optimizer, and put in here
# Draws that differ on purpose, as docs/parity.md says.
OTHER_DRAWS = {("SANDMask", "algorithm.tau", 0)}


def wave(*shape: int, phase: float = 0) -> Tensor:
    return (torch.arange(math.prod(shape), dtype=torch.float64).square() * 0.37 + phase).sin().view(shape)


def filled(*shape: int) -> Tensor:
    """A weight follows from its shape alone, so the two projects need not name them alike."""
    return wave(*shape, phase=1) / math.prod(shape[1:]) ** 0.5


def fill(*models: nn.Module) -> None:
    for weight in (weight for model in models for weight in model.parameters()):
        weight.data = filled(*weight.shape)


def network(channels: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16, WIDTH))


def batches() -> Iterator[tuple[int, Tensor, Tensor]]:
    for step in range(STEPS):
        np.random.seed(step)
        yield (
            step,
            wave(DOMAINS, IMAGES, 3, 3, 3, phase=step),
            (wave(DOMAINS, IMAGES, phase=step) * 99).long() % CLASSES,
        )


@contextlib.contextmanager
def fixed_draws(alternate: bool = False) -> Iterator[None]:
    """A permutation reverses, and uniform numbers fall, so that sorting by them reverses too.

    Every second row of uniform numbers rises instead. With `alternate`, every second permutation does the same.
    """
    calls = itertools.count()

    def randperm(count: int) -> Tensor:
        return torch.arange(count) if alternate and next(calls) % 2 else torch.arange(count).flip(0)

    def rand(*shape: Any, **_: Any) -> Tensor:
        size = torch.Size(shape if isinstance(shape[0], int) else shape[0])
        values = torch.linspace(0.9, 0.1, size.numel()).view(size)
        if len(size) == 2:
            values[1::2] = values[1::2].flip(1)
        return values

    def beta(share: Any, shape: tuple[int]) -> Tensor:
        return torch.tensor([np.random.beta(share.concentration0, share.concentration1) for _ in range(shape[0])])

    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with patch.multiple(torch, randperm=randperm, rand=rand), patch("torch.distributions.Beta.sample", beta):
            yield
    finally:
        torch.set_default_dtype(before)


def ours(algorithm: str, hparams: dict[str, Any]) -> Tensor:
    """The logits of some images, after the steps."""
    config = Composer([f"algorithm={method_name(algorithm)}", "dataset=pacs"]).configs()[0].config["algorithm"]
    options = {key: value for key, value in config.items() if key not in ("search", "scale_with_steps", "recipe")}
    options |= {key.removeprefix("algorithm."): value for key, value in hparams.items() if "." in key}
    options |= {"support": IMAGES} if algorithm == "ARM" else {}
    average = SMA(AVERAGE_FROM if algorithm == "ERMPlusPlus" else STEPS)
    with fixed_draws():
        task = Task(
            backbone=Backbone(network(), (3, 3, 3), torch.zeros(3, 1, 1), torch.ones(3, 1, 1)),
            classes=list("xyz"),
            domains=list("abc"),
            steps=STEPS,
            head_steps=HEAD_STEPS if algorithm == "ERMPlusPlus" else 0,
            **{key: hparams[key] for key in ("lr", "weight_decay", "batch_size")},
        )
        fill(model := components.build(Component(options.pop("_target_"), options), task))
        if algorithm == "MTL":
            model.head.weight.data, model.of_mean.weight.data = (
                half.clone() for half in filled(CLASSES, 2 * WIDTH).chunk(2, 1)
            )
        elif algorithm == "TRM":
            model.weights[:], model.biases[:] = filled(CLASSES, WIDTH), filled(CLASSES)
        elif algorithm == "ADRMX":
            model.domain_backbone.net[0].weight.data /= 2
        for step, x, y in batches():
            train_step(model, Batch(x, y, step, torch.zeros_like(y), torch.arange(DOMAINS)))
            average.after_step(Moment(step, lambda: live_weights(model), lambda: 0))
        restore(model, live_weights(model) | (average.weights() or {}))
        return model.eval().predict(wave(IMAGES, 3, 3, 3, phase=99)).detach()


class Featurizer(nn.Sequential):
    n_outputs = WIDTH

    def __init__(self, shape: tuple[int, ...], hparams: Any) -> None:
        super().__init__(network(shape[0]))
        self.activation = nn.Identity()  # URM replaces it


def load_peer(edits: dict[str, str]) -> types.ModuleType:
    """DomainBed's methods, after those edits of their source."""
    import domainbed

    source = Path(domainbed.__path__[0], "algorithms.py").read_text()
    # With `inputs`, today's torch would skip the hooks by which BackPACK serves Fishr.
    for old, new in (edits | {"inputs=list(self.classifier.parameters()),": ""}).items():
        assert old in source, "this is not the DomainBed that the comparison was written for"
        source = source.replace(old, new)
    exec(source, vars(module := types.ModuleType("algorithms")))
    return module


def theirs(algorithm: str, hparams: dict[str, Any]) -> Tensor:
    from domainbed import networks

    module = load_peer(MENDS.get(algorithm, {}) | IN_FLOAT64_ON_A_CPU)
    with (
        fixed_draws(alternate=algorithm == "SelfReg"),
        patch.multiple(networks, Featurizer=Featurizer, ResNet=Featurizer),
        patch("torch.sort", partial(torch.sort, stable=True)),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        model = getattr(module, algorithm)((3, 3, 3), CLASSES, DOMAINS, hparams)
        fill(model, *getattr(model, "clist", ()))
        if algorithm in UNTRAINED:
            model.optimizer.add_param_group({"params": getattr(model, UNTRAINED[algorithm]).parameters()})
        elif algorithm == "ADRMX":
            model.featurizer_domain[0][0].weight.data /= 2
        model.sma_start_iter = AVERAGE_FROM + 2  # ERM++ counts from 1, and includes the step before
        for _, x, y in batches():
            model.update(list(zip(x, y, strict=True)))
        model.eval()
        return model.predict(wave(IMAGES, 3, 3, 3, phase=99)).detach()


def our_draws(dataset: str) -> dict[str, list[dict[str, Any]]]:
    """By method: the values of draws 0, 1 and 2."""
    names = {method_name(algorithm): algorithm for algorithm in OWN}
    configs = Composer([f"algorithm={','.join(names)}", f"dataset={DATASETS[dataset][0]}", "draw=0,1"]).configs()
    templates = (Template(composed, make_request(composed)) for composed in configs)
    roles = Roles(["a", "b"], ["c"], False)
    return {
        names[template.values["algorithm"]]: [template.values | template.resolve(roles, 1, n, None) for n in range(3)]
        for template in templates
    }


def their_draws(algorithm: str, dataset: str) -> list[dict[str, Any]]:
    from domainbed import hparams_registry as registry

    drawn = [registry.random_hparams(algorithm, dataset, seed_hash(draw, 1)) for draw in (1, 2)]
    found = [translated(algorithm, values) for values in (registry.default_hparams(algorithm, dataset), *drawn)]
    unused = ["dropout"] if "MNIST" in dataset else []  # its network for MNIST has none
    return [{key: np.array(value).item() for key, value in values.items() if key not in unused} for values in found]


def unequal_draws(algorithm: str, ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> set[str]:
    def same(a: Any, b: Any) -> bool:
        return a == b or (isinstance(b, float) and (math.isclose(a, b) or (isinstance(a, int) and a == int(b) > 99)))

    return {
        key
        for draw, (own, values) in enumerate(zip(ours, theirs, strict=True))
        for key, value in values.items()
        if not same(own[key], value) and (algorithm, key, draw) not in OTHER_DRAWS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--store", action="store_true", help="write DomainBed's numbers for the tests")
    arguments = parser.parse_args()
    if not (arguments.checkout / "domainbed/algorithms.py").exists():
        parser.error(f"{arguments.checkout} is not a DomainBed checkout")
    sys.path.insert(0, str(arguments.checkout))
    from domainbed.algorithms import ALGORITHMS
    from domainbed.hparams_registry import default_hparams

    draws, stored, agree = {dataset: our_draws(dataset) for dataset in DATASETS}, {}, True
    print("| Method | Largest difference in a logit | Unequal draws | DomainBed |\n|:--|--:|:--|:--|")
    for algorithm in ALGORITHMS:
        hparams = default_hparams(algorithm, "PACS") | HPARAMS
        own, logits = translated(algorithm, hparams), theirs(algorithm, hparams)
        drawn = {dataset: their_draws(algorithm, dataset) for dataset in DATASETS}
        unequal = {key for name in DATASETS for key in unequal_draws(algorithm, draws[name][algorithm], drawn[name])}
        gap = (ours(algorithm, own) - logits).abs().max().item()
        agree &= gap < TOLERANCE and not unequal
        state = "mended" if algorithm in (*MENDS, *UNTRAINED) else "as it is"
        print(
            f"| {method_name(algorithm)} | {gap:.0e} | {', '.join(sorted(unequal)) or 'none'} | {state} |", flush=True
        )
        kept = {dataset: drawn[dataset] for dataset in ("PACS", "ColoredMNIST")}
        stored[algorithm] = {"hparams": own, "logits": logits.tolist(), "draws": kept}
    if arguments.store:
        STORED.write_text(
            "{\n" + ",\n".join(f'"{name}": {json.dumps(item)}' for name, item in stored.items()) + "\n}\n"
        )
    sys.exit(not agree)


if __name__ == "__main__":
    main()
