"""A training step of each method, beside DomainBed's class, with ResNet-18 and frozen batch norm.

Both get a batch that is ready, so this leaves out reading, augmentation and evaluation. Run it on an idle machine.
"""

import argparse
import contextlib
import io
import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import torch
from parity import load_peer
from speed import in_child

from dgbench.reporting.domainbed_names import OWN, method_name

PERIODS = {"DANN": 2, "CDANN": 2, "ADRMX": 3}  # of steps, where they differ
LATE = 5000  # past every warm-up


def per_step(step: Callable[[int], object], period: int) -> float:
    def periods(count: int) -> float:
        start = time.perf_counter()
        for number in range(count * period):
            step(LATE - count * period + number)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / (count * period)

    if not torch.cuda.is_available():
        return periods(1)
    periods(1)
    return periods(20)


def warmed(measure: Callable[[str], object], names: list[str]) -> list:
    """The process is warmed up once, since a CPU's step takes seconds."""
    return list(map(measure, [names[0], *names]))[1:]


def ours(names: list[str], batch_size: int, size: int) -> None:
    from dataclasses import replace

    from dgbench.study.expand import expand
    from dgbench.training.hardware import threads
    from dgbench.training.setup import Setup
    from dgbench.training.update import train_step

    def measure(name: str) -> tuple[float, float]:
        """Seconds, and the share of them that a CPU spends in convolutions."""
        words = [
            "protocol=domainbed",
            "backbone=resnet18",
            "backbone.pretrained=false",
            "freeze_bn=true",
            "target=rot0",
        ]
        words += [f"algorithm={method_name(name)}", f"batch_size={batch_size}", f"dataset.image_size={size}"]
        setup = Setup(expand([*words, "dataset.every=20"]).runs[0])
        batch, period, on_cpu = setup.sampler.batch(0), PERIODS.get(name, 1), setup.device.type == "cpu"
        with threads(setup.threads), torch.autograd.profiler.profile(enabled=on_cpu) as profile:
            seconds = per_step(lambda step: train_step(setup.algorithm, replace(batch, step=step)), period)
        if not on_cpu:
            return seconds, math.nan
        inside = sum(event.self_cpu_time_total for event in profile.key_averages() if "convolution" in event.key)
        return seconds, inside / 1e6 / period / seconds

    print(json.dumps(warmed(measure, names)))


def theirs(names: list[str], batch_size: int, size: int, checkout: Path) -> None:
    import torchvision

    sys.path.insert(0, str(checkout))
    from domainbed.hparams_registry import default_hparams

    device, untrained = "cuda" if torch.cuda.is_available() else "cpu", torchvision.models.resnet18
    peer = load_peer({} if device == "cuda" else {".cuda()": ""})

    def seconds(name: str) -> float:
        hparams = default_hparams(name, "PACS") | {"batch_size": batch_size, "n_meta_test": 1}
        hparams |= {"resnet18": True, "resnet50_augmix": False, "freeze_bn": True}
        model = getattr(peer, name)((3, 224, 224), 10, 3, hparams).to(device)
        model.global_iter = LATE
        getattr(model, "update_count", torch.zeros(1)).fill_(LATE)
        batch = [
            (torch.rand(batch_size, 3, size, size).to(device), torch.randint(10, (batch_size,)).to(device))
            for _ in "abc"
        ]
        # Its MLDG takes two pairs of domains to dgbench's three.
        return per_step(lambda _: model.update(batch), PERIODS.get(name, 1)) * (1.5 if name == "MLDG" else 1)

    offline = patch("torchvision.models.resnet18", lambda **_: untrained())  # Fish builds one at every step
    with offline, contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        times = warmed(seconds, names)
    print(json.dumps(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", default=list(OWN), help="as DomainBed spells them; default: all")
    parser.add_argument("--batch-size", type=int, default=32, help="per domain")
    parser.add_argument("--image-size", type=int, default=224)
    arguments = parser.parse_args()
    shared = f"{arguments.names}, {arguments.batch_size}, {arguments.image_size}"
    calls = f"ours({shared})", f"theirs({shared}, {arguments.checkout!r})"  # apart, as dgbench tunes the allocator
    times = [json.loads(in_child(f"from steps import *; {call}")) for call in calls]
    print("| Method | dgbench (s) | DomainBed (s) | Ratio | In convolutions |\n|:--|--:|--:|--:|--:|")
    for name, (own, share), peer in zip(arguments.names, *times, strict=True):
        print(f"| {method_name(name)} | {own:.3g} | {peer:.3g} | {peer / own:.2f} | {share:.0%} |".replace("nan%", "–"))


if __name__ == "__main__":
    main()
