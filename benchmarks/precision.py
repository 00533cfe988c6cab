"""Does bf16 give the gradients that fp32 gives? Usage: python benchmarks/precision.py [KEY=VALUE ...]"""

import sys
from dataclasses import replace

import pandas as pd
import torch
import torch.nn.functional as F

from dgbench.algorithms.base import Algorithm
from dgbench.backbones.wrapper import Backbone
from dgbench.pipeline.sampler import Batch
from dgbench.speed.accelerate import accelerate
from dgbench.study.expand import expand
from dgbench.training.hardware import seed_generators
from dgbench.training.setup import Setup

DEFAULTS = [
    "dataset=pacs",
    "backbone=resnet18",
    "target=art_painting",
    "batch_size=16",
    # The methods whose step is one gradient, on the plain backbone.
    "algorithm=glob(*,exclude=[swad,dann,cdann,fish,sagnet,arm,transfer,urm,adrmx,clipood,zeroshot])",
]
WARM_UP = 20  # steps of ERM, so that the head is no longer random
STEP = 1000  # past the start of the penalties


def gradient(model: Algorithm, batch: Batch, bf16: bool, **changes: object) -> torch.Tensor:
    """Of the backbone's weights. The model is left as it was."""
    state, attributes = {name: value.clone() for name, value in model.state_dict().items()}, dict(vars(model))
    vars(model).update(changes)
    for module in model.modules():
        if isinstance(module, Backbone):
            accelerate(module, bf16=bf16, built_in=True)
    model.zero_grad()
    seed_generators(batch.x.device, 0)
    model.backward(batch)
    vars(model).update(attributes)
    model.load_state_dict(state)
    return torch.cat(
        [weight.grad.flatten() for weight in model.backbone.parameters() if weight.grad is not None]
    ).double()


def meta_term(model: Algorithm, batch: Batch, bf16: bool) -> torch.Tensor:
    """What the inner step adds to the gradient."""
    no_step: dict[str, object] = (
        {"inner_lr": 0.0} if hasattr(model, "inner_lr") else {"task": replace(model.task, lr=0.0)}
    )
    return gradient(model, batch, bf16) - gradient(model, batch, bf16, **no_step)


def main() -> None:
    runs = expand([*DEFAULTS, *sys.argv[1:]]).runs
    erm = Setup(expand([*DEFAULTS, *sys.argv[1:], "algorithm=erm"]).runs[0])
    for step in range(WARM_UP):
        erm.algorithm.update(erm.sampler.batch(step))
    rows = []
    for run in runs:
        setup = Setup(run)
        model = setup.algorithm
        model.load_state_dict(erm.algorithm.state_dict(), strict=False)
        batch = setup.sampler.batch(STEP, model.strong_view)
        for name, measure in {"gradient": gradient, "meta term": meta_term}.items():
            if name == "gradient" or run.method.startswith("mldg"):
                fast, exact = measure(model, batch, True), measure(model, batch, False)
                rows.append(
                    (run.method, name, F.cosine_similarity(fast, exact, 0).item(), (fast.norm() / exact.norm()).item())
                )
    print(
        pd.DataFrame(rows, columns=["algorithm", "of", "cosine", "norm ratio"]).to_string(
            index=False, float_format="%.3f"
        )
    )


if __name__ == "__main__":
    main()
