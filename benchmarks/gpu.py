"""Everything that needs a GPU, in parts of under 10 minutes that need no network and no data.

Each part adds to one report. `--rehearse` runs the same code on a CPU, at a tiny size.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from speed import Case, our_overrides, time_peer, timed

from dgbench.backbones.wrapper import batch_norms, plain_call
from dgbench.datasets.images import in_threads
from dgbench.errors import describe
from dgbench.machine import cores
from dgbench.study.expand import expand
from dgbench.training.hardware import choose_device, describe_machine, seed_generators
from dgbench.training.setup import Setup
from dgbench.training.trainer import Trainer

ROOT = Path(__file__).parent.parent
PACS = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
LEVERS = ("precision=auto", "precision=fp32")
LEAST_COSINE, PART_SECONDS = 0.98, 540


@dataclass(frozen=True)
class Bench:
    folder: Path
    case: Case  # the protocol's run, or a rehearsal of it
    checkout: Path | None
    rehearsal: bool

    def setup(self, *words: str) -> Setup:
        size = ["dataset.image_size=32"] if self.rehearsal else []
        setup = Setup(expand([*our_overrides(self.case, self.folder), *size, *words]).runs[0])
        for norm in batch_norms(setup.algorithm):
            torch.nn.init.constant_(norm.weight, 0.5)  # timm starts each block's last at 0, which hides the block
        return setup


def make_images(folder: Path, every: int) -> None:
    """Smooth noise, in PACS's numbers, size and formats."""

    def make(domain: str, number: int) -> None:
        (place := folder / domain / f"class{number % 7}").mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng([PACS[domain], number]).integers(256, size=(12, 12, 3), dtype=np.uint8)
        name = f"{number}.{'png' if domain == 'sketch' else 'jpg'}"
        Image.fromarray(noise).resize((227, 227)).save(place / name, compress_level=1)

    for domain, count in PACS.items():
        list(in_threads(partial(make, domain), range(max(14, count // every))))


def tests(bench: Bench) -> Iterator[str]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", f"--numprocesses={min(cores(), 8)}"]
    command += [str(ROOT / "tests" / name) for name in ("test_gpu.py", "test_fused.py")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PART_SECONDS)
    lines = result.stdout.splitlines()[-30:] if result.returncode else result.stdout.splitlines()[-1:]
    yield "\n".join(["FAILED" if result.returncode else "Passed", "```", *lines, "```"])


def _gradient(setup: Setup) -> torch.Tensor:
    seed_generators(setup.device, 0)
    setup.algorithm.backward(setup.sampler.batch(0))
    return torch.cat(
        [weight.grad.flatten().double() for weight in setup.algorithm.parameters() if weight.grad is not None]
    )


def lever(bench: Bench, word: str) -> Iterator[str]:
    """Its gradient beside that of the plain network in fp32, and a step of the whole trainer."""
    exact = bench.setup("precision=fp32")
    exact.algorithm.backbone.call = plain_call
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = _gradient(exact)
    del exact
    start, setup = time.perf_counter(), bench.setup(word, "eval_every=null", "steps=9999")
    cosine, steps = torch.cosine_similarity(_gradient(setup), expected, 0).item(), 2 if bench.rehearsal else 100
    trainer, times = Trainer(setup), [time.perf_counter()]
    for until in (steps, 2 * steps):
        trainer.train(until=until)
        torch.get_device_module(setup.device).synchronize()
        times.append(time.perf_counter())
    yield f"- Cosine with the plain fp32 gradient: {cosine:.4f}" + ("" if cosine >= LEAST_COSINE else " FAILED")
    yield f"- Start: {times[0] - start:.1f} s. A step: {(times[2] - times[1]) / steps * 1e3:.1f} ms"


def whole_run(bench: Bench) -> Iterator[str]:
    """With default settings and a cold cache."""
    words = [*our_overrides(bench.case, bench.folder), f"cache_dir={bench.folder}/cold"]
    seconds = timed([sys.executable, "-m", "dgbench", *words], bench.folder, {}).seconds
    yield f"{bench.case.steps:,} steps of {bench.case.backbone}: {seconds:.1f} s"


def domainbed(bench: Bench) -> Iterator[str]:
    if not bench.checkout:
        yield "Not run: give DOMAINBED=path/to/checkout"
        return
    seconds = time_peer(bench.case, bench.folder, bench.checkout, bench.case.eval_every + 1).seconds
    yield f"Its first period of training and evaluation, scaled to the whole run: {seconds:.1f} s"


WHOLE = {"tests": tests, "dgbench": whole_run, "domainbed": domainbed}
PARTS = ["tests", *LEVERS, "dgbench", "domainbed"]


def report(sections: dict[str, list[str]]) -> str:
    def seconds(name: str) -> float:
        words = sections.get(name, [""])[0].split()
        return float(words[-2]) if words[-1:] == ["s"] else math.nan

    ratio = seconds("domainbed") / seconds("dgbench")
    verdict = [] if math.isnan(ratio) else [f"By default, dgbench is {ratio:.1f} times as fast as DomainBed."]
    return (
        "\n\n".join(
            ["# GPU report", *verdict, *(f"## {name}\n\n" + "\n".join(lines) for name, lines in sections.items())]
        )
        + "\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {' '.join(PARTS)}")
    parser.add_argument("--domainbed", type=Path, help="a checkout")
    parser.add_argument("--output", type=Path, default="results/gpu", help="default: %(default)s")
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available() and not arguments.rehearse:
        parser.error("torch sees no GPU; --rehearse runs the same code on a CPU")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    case = Case(backbone="resnet50", every=1, steps=5001, eval_every=300, pretrained=False)
    if arguments.rehearse:
        case = replace(case, backbone="resnet18", every=999, steps=3, eval_every=1, batch_size=2)
    arguments.output.mkdir(parents=True, exist_ok=True)
    stored = arguments.output / "parts.json"
    sections = json.loads(stored.read_text()) if stored.exists() else {}
    sections["machine"] = [f"- {key}: {value}" for key, value in describe_machine(choose_device("auto")).items()]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), case, arguments.domainbed, arguments.rehearse)
        make_images(bench.folder / "PACS", case.every)
        for name in arguments.parts or PARTS:
            try:
                sections[name] = list(WHOLE[name](bench) if name in WHOLE else lever(bench, name))
            except (Exception, SystemExit) as error:  # the other parts are still worth the card's time
                sections[name] = [f"FAILED: {describe(error)[-2000:]}"]
            print(f"{name}:", *sections[name], sep="\n", flush=True)
            stored.write_text(json.dumps(sections))
            (arguments.output / "report.md").write_text(report(sections))
    print(f"Wrote {arguments.output / 'report.md'}")
    sys.exit("FAILED" in report(sections))


if __name__ == "__main__":
    main()
