"""The cost of everything but training: sweeps, plans, reports and the image cache. Run this on an idle machine."""

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from speed import DGBENCH, PEER, in_child, timed

from dgbench import load_results, store
from dgbench.keys import Request
from dgbench.places import data_dir

THEIR_NAMES = {"erm": "ERM", "groupdro": "GroupDRO", "irm": "IRM", "mldg": "MLDG", "vrex": "VREx", "ocr": "CORAL"}


def show(name: str, value: str) -> None:
    print(f"| {name} | {value} |", flush=True)


def sweeps(folder: Path, arguments: argparse.Namespace) -> None:
    def seconds(*words: str) -> float:
        return timed([*DGBENCH, *words], folder, {})[0]

    one = seconds("steps=1", "target=rot0", "results_dir=one")
    study: tuple[str, ...] = (
        "steps=1",
        "algorithm=erm,irm,vrex,groupdro,ocr",
        "lr=0.1,0.01",
        "workers=1",
        "seed=range(5)",
        "draw=range(5)",
    )
    show("A run of one step, in a study of 1,000", f"{(seconds(*study) - one) / 999:.3f} s")
    show("That study again, when finished", f"{seconds(*study):.1f} s")
    study = ("-cn", "demo", "seed=0", "workers=1", f"results_dir={folder}/planned")
    estimate = float(in_child(f"import dgbench; print(dgbench.plan_study(*{study[2:]}, study='demo').seconds)"))
    show("`plan` for `-cn demo seed=0`, and the real time", f"{estimate:.0f} s, {seconds(*study):.0f} s")


def write_studies(folder: Path) -> None:
    """The full study with pairs, with random accuracies, in both projects' formats."""
    from dgbench.study.expand import expand

    os.fsync = lambda _: None  # type: ignore[assignment]
    steps = [*range(0, 5000, 300), 5000]
    for run in expand(["selection=leave-one-out", f"data_dir={folder}"], "domainbed", outline=True).runs:
        parts = [[name, part] for name in run.domains for part in ("in", "out") if part == "out" or name in run.targets]
        numbers = [[random.uniform(0.5, 1) for _ in parts] for _ in steps]
        record = store.Record(run, folder / "ours" / run.id, "done", steps=steps, parts=parts, sizes=[400] * len(parts))
        losses: list[list[float | None]] = [[round(value, 6) for value in row] for row in numbers]
        replace(record, accuracy=numbers, loss=losses, training=[{"loss": 0.123456}] * len(steps)).save()
        args = {
            "dataset": {"pacs": "PACS", "officehome": "OfficeHome", "vlcs": "VLCS"}[run.dataset],
            "algorithm": THEIR_NAMES[run.method],
            "test_envs": [run.domains.index(name) for name in run.targets],
            "trial_seed": run.seed,
            "hparams_seed": run.draw,
            **dict.fromkeys(("steps", "checkpoint_freq", "hparams")),
        }
        common = {
            "args": args,
            "hparams": {key: run.values[key] for key in ("lr", "batch_size", "weight_decay")},
            "loss": 0.1,
        }
        keys = [f"env{number}_{part}_acc" for number in range(4) for part in ("in", "out")]
        lines = [json.dumps(common | {"step": step} | {key: random.random() for key in keys}) + "\n" for step in steps]
        (place := folder / "theirs" / run.id).mkdir(parents=True)
        (place / "results.jsonl").write_text("".join(lines))
        (place / "done").touch()


def reports(folder: Path, arguments: argparse.Namespace) -> None:
    in_child(f"from overhead import *; write_studies({folder!r})")
    for rule in ("source", "leave-one-out", "oracle"):
        show(
            f"`report` on 10,800 runs, {rule}",
            f"{timed([*DGBENCH, 'report', 'ours', '--selection', rule], folder, {})[0]:.1f} s",
        )
    show("`report` on as many DomainBed runs", f"{timed([*DGBENCH, 'report', 'theirs'], folder, {})[0]:.1f} s")
    if arguments.domainbed:
        seconds = timed([*PEER, "collect_results", f"--input_dir={folder}/theirs"], arguments.domainbed, {})[0]
        show("DomainBed's `collect_results` on those, all three rules", f"{seconds:.1f} s")


OPEN = """
import sys, time
from dgbench.config.compose import Composer
from dgbench.config.request import single_request
from dgbench.datasets.dataset import Dataset
from dgbench.pipeline.cache import images_of
request = single_request(Composer(["dataset=folder", "dataset.path=images", "cache_dir=cache"]))[1]
start = time.perf_counter()
images_of(Dataset(request))
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def cache(folder: Path, arguments: argparse.Namespace) -> None:
    files = sorted(arguments.pacs.glob("*/*/*"))
    for name, chosen in (("a tenth of PACS", files[::10]), ("PACS", files)):
        place = folder / name
        for file in chosen:
            (link := place / "images" / file.relative_to(arguments.pacs)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
        for action in ("Caching", "Reopening"):
            memory = timed([sys.executable, "-c", OPEN], place, {})[1]
            show(f"{action} {name}", f"{float((place / 'seconds').read_text()):.2f} s, {memory:.2f} GB")
        shutil.rmtree(place)


SPLIT = """
import time
from dgbench.config.compose import Composer
from dgbench.config.request import single_request
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.folds import Cast
request = single_request(Composer(["dataset=csv", "dataset.path=sites.csv", "cache_dir=cache"]))[1]
Dataset(request)
start = time.perf_counter()
dataset = Dataset(request)
sites, _ = dataset.catalog.domains, dataset.warnings
for target in sites:
    dataset.fold_faults(Cast(sources=tuple(site for site in sites if site != target), targets=(target,), seed=0))
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def splits(folder: Path, arguments: argparse.Namespace) -> None:
    """Four sites of tiny images, whose groups all span sites. One picture in twenty is a copy."""
    for size in (20_000, 200_000):
        (place := folder / str(size)).mkdir()
        lines = ["path,domain,label,group"]
        for number in range(size):
            picture = random.randrange(size) if number % 20 == 0 else number
            (place / f"{number}.pgm").write_bytes(b"P5 2 2 255 " + picture.to_bytes(4))
            lines.append(f"{number}.pgm,site{number % 4},class{random.randrange(10)},p{random.randrange(size // 20)}")
        (place / "sites.csv").write_text("\n".join(lines))
        timed([sys.executable, "-c", SPLIT], place, {})
        show(f"Reopening, checking and splitting {size:,} images", f"{float((place / 'seconds').read_text()):.2f} s")


def workers(folder: Path, arguments: argparse.Namespace) -> None:
    names = ("1", "auto")
    seconds = [timed([*DGBENCH, "-cn", "demo", f"workers={n}", f"results_dir=by_{n}"], folder, {})[0] for n in names]
    show("`-cn demo` with `workers=1` and `auto`", f"{seconds[0]:.0f} s, {seconds[1]:.0f} s")
    alone, together = (load_results(folder / f"by_{name}") for name in names)
    show("Their records", "equal" if alone.equals(together) else "DIFFERENT")


def host_time(pacs: Path) -> None:
    """The meta device does no work, and a sleep stands in for a GPU's step."""
    import torch

    from dgbench.study.expand import expand
    from dgbench.training.setup import Setup, pixel_views

    run = expand(["dataset=pacs", f"dataset.path={pacs}", "target=art_painting", "backbone=cnn"]).runs[0]
    setup, meta = Setup(run), torch.device("meta")
    sampler = replace(setup.sampler, views=pixel_views(run, setup.dataset, meta), device=meta)
    # Shapes on the meta device are worked out in Python, which is no cost of a real launch.
    with patch("dgbench.pipeline.views.augment", lambda canvas, planned: 0):
        for disk in ("warm", "cold"):
            for pack in setup.dataset.cache_dir.glob("images/224-*/*.bin") if disk == "cold" else ():
                with pack.open() as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            waits, start = [], time.perf_counter()
            for _ in sampler.batches(range(60)):
                waits.append(time.perf_counter() - start)
                time.sleep(0.025)
                start = time.perf_counter()
            show(
                f"The training thread's wait for 96 images, {disk} disk", f"{statistics.fmean(waits[10:]) * 1e3:.1f} ms"
            )


def host(folder: Path, arguments: argparse.Namespace) -> None:
    print(in_child(f"from overhead import *; host_time({arguments.pacs!r})"), end="")


def make_sites(folder: Path, sites: int, images: int) -> None:
    """200 classes of 32-pixel noise."""
    (folder / "images").mkdir(parents=True)
    lines = ["path,domain,label"]
    for number in range(images):
        (folder / f"images/{number}.ppm").write_bytes(b"P6 32 32 255 " + random.randbytes(3072))
        lines.append(f"images/{number}.ppm,site{number % sites},class{random.randrange(200)}")
    (folder / "sites.csv").write_text("\n".join(lines))


def sites(folder: Path, arguments: argparse.Namespace) -> None:
    words = ["dataset=csv", "dataset.path=sites.csv", "dataset.image_size=32", "backbone=cnn", "target=site0"]
    for count, images in ((8, 9000), (300, 9000), (300, 90_000)):
        make_sites(place := folder / f"{count}-{images}", count, images)
        command = [*DGBENCH, *words, "steps=100", "eval_every=null", "cache_dir=cache"]
        seconds, memory, _ = timed(command, place, {})
        (record,) = store.read_all(place / "results")
        result = f"{seconds:.0f} s, {memory:.2f} GB; {record.seconds * 10:.0f} ms a step"
        show(f"A run of 100 steps on {images:,} images at {count} sites, from a cold cache", result)


def main() -> None:
    parts = {part.__name__: part for part in (cache, splits, sites, host, sweeps, workers, reports)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--domainbed", type=Path, help="a checkout")
    parser.add_argument("--pacs", type=Path, default=data_dir(Request()) / "PACS")
    arguments = parser.parse_args()
    print("| What | Result |\n|:--|--:|")
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
