"""Whole dgbench processes beside whole DomainBed processes: same images, weights, batch, steps and evaluations.

Every job starts with a cold dgbench cache. Run this on an idle machine.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from subprocess import PIPE, STDOUT
from typing import Any, NamedTuple

from dgbench.keys import Request
from dgbench.places import data_dir
from dgbench.reporting.domainbed_names import OWN, method_name

DGBENCH = [sys.executable, "-m", "dgbench"]
PEER = [sys.executable, str(Path(__file__).absolute().with_name("peer.py"))]
THEIR_NAMES = {method_name(name): name for name in OWN}
COLUMNS = [
    "Case",
    "dgbench (s)",
    "DomainBed (s)",
    "Ratio",
    "dgbench (GB)",
    "DomainBed (GB)",
    "Matrix rate",
    "Step (ms/image)",
]


@dataclass
class Case:
    """By default 2.7 images are trained on per dataset image per evaluation, as in the full protocol."""

    algorithm: str = "erm"
    backbone: str = "resnet18"
    every: int = 40  # of PACS's images, use every n-th
    steps: int = 14
    eval_every: int = 13
    batch_size: int = 32  # DomainBed hangs if a domain has fewer training images than this
    freeze_bn: bool = True
    precision: str = "auto"
    pretrained: bool = True
    enlarge: tuple[int, int] | None = None


CASES = {
    "reference": Case(),
    "resnet50": Case(backbone="resnet50"),
    "live_batch_norm": Case(freeze_bn=False),
    "resnet50_live_batch_norm": Case(backbone="resnet50", freeze_bn=False),
    "fp32": Case(precision="fp32"),
    "vit": Case(backbone="vit_base_patch14_dinov2", every=160, batch_size=8, pretrained=False),
    "evaluation": Case(every=10, steps=1, batch_size=1),
    "photographs": Case(enlarge=(2400, 1800)),
    "start_up": Case(every=80, steps=1, batch_size=1),
    **{name: Case(name) for name in (*THEIR_NAMES, "mldg", "ocr", "mixstyle", "miro", "swad", "sagm")},
    "arm": Case("arm", batch_size=8),
    "mldg_first_order": Case("mldg_first_order", batch_size=22),
}
PROTOCOL: dict[str, Any] = {"every": 1, "steps": 5001, "eval_every": 300}


class Timing(NamedTuple):
    seconds: float = math.nan
    gigabytes: float = math.nan  # resident in the largest process, which leaves out DomainBed's many workers
    period: float = math.nan  # seconds between DomainBed's last two evaluations


def make_images(pacs: Path, case: Case, into: Path) -> None:
    from PIL import Image

    for file in sorted(path for path in pacs.glob("*/*/*") if path.suffix in (".jpg", ".png"))[:: case.every]:
        copy = into / file.relative_to(pacs)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if case.enlarge:
            Image.open(file).convert("RGB").resize(case.enlarge).save(copy.with_suffix(".jpg"), quality=90)
        else:
            copy.write_bytes(file.read_bytes())


def prepare_peer(folder: Path, name: str, pretrained: bool = True) -> None:
    """DomainBed wants torchvision's weights in torch's cache."""
    import timm
    import torch
    from torchvision.models import get_model_weights

    (folder / "hub/checkpoints").mkdir(parents=True)
    file = get_model_weights(name)["IMAGENET1K_V1"].url.rpartition("/")[2]
    torch.save(
        timm.create_model(f"{name}.tv_in1k", pretrained=pretrained).state_dict(), folder / "hub/checkpoints" / file
    )


def timed(command: list[str], folder: Path, environment: dict[str, str]) -> Timing:
    environment = os.environ | environment | {"PYTHONUNBUFFERED": "1"}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=PIPE, stderr=STDOUT, text=True)
    lines = [(time.perf_counter(), line) for line in process.stdout or ()]
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{''.join(line for _, line in lines[-40:])}")
    rows = [math.nan, math.nan] + [moment for moment, line in lines if line[0].isdigit()]
    return Timing(seconds, usage.ru_maxrss * 1024 / 1e9, rows[-1] - rows[-2])


def our_overrides(case: Case, folder: Path) -> list[str]:
    keys = ("algorithm", "backbone", "steps", "eval_every", "batch_size", "freeze_bn", "precision")
    places = [f"dataset.path={folder}/PACS", f"cache_dir={folder}/cache", f"results_dir={folder}/ours"]
    extra = ["averaging.interval=4"] if case.algorithm == "swad" else []
    extra.append(f"backbone.pretrained={case.pretrained}")
    return ["dataset=folder", "target=art_painting", *(f"{key}={getattr(case, key)}" for key in keys), *places, *extra]


def their_command(case: Case, folder: Path) -> list[str]:
    # With n_meta_test=1 its MLDG takes two pairs of domains to our three, so a larger batch makes the passes equal.
    batch = case.batch_size * 3 // 2 if case.algorithm == "mldg_first_order" else case.batch_size
    hparams = {"resnet18": case.backbone == "resnet18", "resnet50_augmix": False, "freeze_bn": case.freeze_bn}
    hparams |= dict.fromkeys(["vit", "dinov2"], "vit" in case.backbone)
    options = {
        "data_dir": folder,
        "output_dir": folder / "theirs",
        "dataset": "PACS",
        "algorithm": THEIR_NAMES[case.algorithm],
        "test_envs": 0,
        "steps": case.steps,
        "checkpoint_freq": case.eval_every,
        "hparams": json.dumps(hparams | {"batch_size": batch, "n_meta_test": 1}),
    }
    return [*PEER, "train", *(f"--{key}={value}" for key, value in options.items())]


def time_peer(case: Case, folder: Path, checkout: Path, most_steps: int) -> Timing:
    """Past `most_steps`, each further period of training and evaluation is taken to last as long as the last one."""
    if "resnet" in case.backbone:
        in_child(f"prepare_peer({folder!r}, {case.backbone!r}, {case.pretrained})")
    steps = min(case.steps, most_steps)
    timing = timed(their_command(replace(case, steps=steps), folder), checkout, {"TORCH_HOME": str(folder)})
    left = (case.steps - steps) / case.eval_every * timing.period if steps < case.steps else 0
    return timing._replace(seconds=timing.seconds + left)


def profile(overrides: list[str]) -> None:
    """Print the job's seconds at the machine's peak rate, a warm step's seconds per image, and that rate."""
    import torch
    from torch.nn.functional import conv2d
    from torch.utils.flop_counter import FlopCounterMode

    from dgbench.backbones.wrapper import plain_call
    from dgbench.study.expand import expand
    from dgbench.study.probe import probe, seconds_per_call
    from dgbench.training.setup import Setup

    run = expand(overrides).runs[0]
    setup = Setup(run.changed({"batch_size": 2}))
    model, batch = setup.algorithm, setup.sampler.batch(0, strong=True)
    if setup.device.type == "cuda":  # the counter knows neither fused kernels nor graphs
        model.backbone.call = plain_call
    with FlopCounterMode(display=False) as training:
        model.update(batch)
    with FlopCounterMode(display=False) as scoring:
        model(batch.x[0, :1])
    flops = training.get_total_flops() * run.training.steps * run.training.batch_size / 2
    flops += scoring.get_total_flops() * run.training.evaluations * sum(map(len, setup.fold.scored.values()))
    size = 2048 if setup.device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=setup.device).to(
        torch.bfloat16 if setup.environment["precision"] == "bf16" else torch.float32
    )
    maps, kernel = (
        torch.randn(shape).to(matrix, memory_format=torch.channels_last)
        for shape in ((size // 64, 256, 32, 32), (256, 256, 3, 3))
    )
    # In fp32 on some CPUs, torch's convolutions are far faster than its plain products.
    work = {2 * size**3: lambda: matrix @ matrix, 2 * maps.numel() * 256 * 9: lambda: conv2d(maps, kernel, padding=1)}
    rate = max(count / seconds_per_call(call, setup.device) for count, call in work.items() for _ in range(3))
    print(json.dumps([flops / rate, probe(run).trained, rate]))


def in_child(call: str) -> str:
    """This process stays small, since a child's peak memory starts from its parent's."""
    code = f"from pathlib import *; from speed import *\n{call}"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.getenv("PYTHONPATH", "")])
    }
    child = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    if child.returncode:
        sys.exit(child.stderr)
    return child.stdout


def measure(case: Case, arguments: argparse.Namespace) -> list[float]:
    """The numbers under COLUMNS, and the peak rate."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_images(arguments.pacs, case, folder / "PACS")
        overrides = our_overrides(case, folder) + arguments.set
        ours, theirs = timed([*DGBENCH, *overrides], folder, {}), Timing()
        if arguments.domainbed and case.algorithm in THEIR_NAMES:
            theirs = time_peer(case, folder, arguments.domainbed, max(arguments.peer_periods, 1) * 300 + 1)
        least, step, rate = json.loads(in_child(f"profile({overrides!r})"))
    seconds = ours.seconds, theirs.seconds, theirs.seconds / ours.seconds
    return [*seconds, ours.gigabytes, theirs.gigabytes, least / ours.seconds, step, rate]


def row(name: str, numbers: list[float]) -> str:
    *plain, share, step, _ = numbers
    cells = [name, *(f"{value:.1f}" for value in plain), f"{share:.0%}", f"{step * 1e3:.3g}"]
    return f"| {' | '.join(cells)} |".replace("nan", "–")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--domainbed", type=Path, help="a checkout; without one, only dgbench is timed")
    parser.add_argument("--pacs", type=Path, default=data_dir(Request()) / "PACS", help="default: %(default)s")
    parser.add_argument("--protocol", action="store_true", help="all of PACS for 5,001 steps, which needs a GPU")
    parser.add_argument("--peer-periods", type=int, default=2, help="of 300 steps, that DomainBed is scaled from")
    parser.add_argument("--repeats", type=int, default=1, help="follow each case's rows with their medians")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an override for dgbench")
    arguments = parser.parse_args()
    if not any(arguments.pacs.glob("art_painting/*/*.jpg")):
        parser.error(f"PACS is not at {arguments.pacs}; run `dgbench download pacs`, or give --pacs")
    if arguments.domainbed and not (arguments.domainbed / "domainbed/scripts/train.py").exists():
        parser.error(f"{arguments.domainbed} is not a DomainBed checkout")
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    print(f"| {' | '.join(COLUMNS)} |\n|:--|{'--:|' * (len(COLUMNS) - 1)}")
    for name in arguments.cases or CASES:
        case = replace(CASES[name], **PROTOCOL) if arguments.protocol else CASES[name]
        repeats = []
        for _ in range(max(arguments.repeats, 1)):
            repeats.append(measure(case, arguments))
            print(row(name, repeats[-1]), flush=True)
        if len(repeats) > 1:
            print(row(f"{name}, medians", [median(column) for column in zip(*repeats, strict=True)]), flush=True)
    peak = repeats[-1][-1] / 1e9
    print(f"\nMatrix rate: the share of the measured peak, {peak:,.0f} GFLOP/s, that the whole process reached.")


if __name__ == "__main__":
    main()
