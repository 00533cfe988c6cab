"""Reading DomainBed's output folders as records, under dgbench's names."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from dgbench.run import Run
from dgbench.store import Record

LOG = "results.jsonl"
ORIGIN = "DomainBed"
DATASETS = {
    "PACS": ["art_painting", "cartoon", "photo", "sketch"],
    "OfficeHome": ["Art", "Clipart", "Product", "Real World"],
    "VLCS": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
    "TerraIncognita": ["location_100", "location_38", "location_43", "location_46"],
    "DomainNet": ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"],
}
ALGORITHMS = {"MLDG": "mldg_first_order"}
COMMON = {"lr": "lr", "batch_size": "batch_size", "weight_decay": "weight_decay", "resnet_dropout": "dropout"}
OWN = {
    "groupdro_eta": "eta",
    "irm_lambda": "penalty_weight",
    "vrex_lambda": "penalty_weight",
    "mmd_gamma": "penalty_weight",
    "irm_penalty_anneal_iters": "anneal_steps",
    "vrex_penalty_anneal_iters": "anneal_steps",
    "mldg_beta": "beta",
    "mixup_alpha": "alpha",
}
NAMES = COMMON | {theirs: f"algorithm.{ours}" for theirs, ours in OWN.items()}


def _backbone(dataset: str, hparams: dict[str, Any]) -> str:
    if "MNIST" in dataset:
        return "mnist_cnn"
    return next((name for name in ("vit", "resnet50_augmix", "resnet18") if hparams.get(name)), "resnet50")


def _entries(folder: Path) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    text = (folder / LOG).read_bytes()
    for word in (b"NaN", b"Infinity", b"-Infinity"):  # Python writes these, and JSON does not have them
        text = text.replace(b'": ' + word, b'": null')
    for line in text.splitlines():
        with suppress(orjson.JSONDecodeError):  # a job that was killed leaves half a line
            entry = orjson.loads(line)
            if entries and entry["step"] <= entries[-1]["step"]:  # and one that was restarted appends
                entries = []
            entries.append(entry)
    return entries


def read(folder: Path) -> Record:
    entries = _entries(folder)
    if not entries:
        raise ValueError("it has no whole line")
    args, hparams = entries[0]["args"], entries[0]["hparams"]
    count = sum(key.startswith("env") and key.endswith("_out_acc") for key in entries[0])
    domains = DATASETS.get(args["dataset"], [f"env{number}" for number in range(count)])
    targets = [domains[number] for number in sorted(args["test_envs"])]
    sources = [name for name in domains if name not in targets]
    given = {NAMES.get(key, key): value for key, value in json.loads(args.get("hparams") or "{}").items()}
    settings = {
        "origin": ORIGIN,
        "dataset": args["dataset"].lower(),
        "algorithm": ALGORITHMS.get(args["algorithm"], args["algorithm"].lower()),
        "backbone": _backbone(args["dataset"], hparams),
        "protocol": "domainbed" if hparams.get("freeze_bn", True) else "domainbed_2024",
        "protocol.selection": "source",
        "steps": args["steps"] or 5001,
        "eval_every": args["checkpoint_freq"],
        **{key: args.get(key) for key in ("task", "holdout_fraction", "uda_holdout_fraction")},
        **given,
        **({"sources": sources} if len(targets) > 2 else {}),
    }
    resolved = {NAMES[key]: value for key, value in hparams.items() if key in NAMES and NAMES[key] not in given}
    search = dict.fromkeys(resolved, ORIGIN) if args["hparams_seed"] else {}
    request = {"given": [*given, *["steps"] * (settings["steps"] != 5001)]}
    run = Run(
        settings, resolved, search, sources, targets, args["trial_seed"], args["hparams_seed"], domains, [], request
    )
    sound = next((index for index, entry in enumerate(entries) if entry.get("loss", 0) is None), len(entries))
    state = "pending" if not (folder / "done").exists() else "done" if sound == len(entries) else "diverged"
    keys = [f"env{number}_{part}_acc" for number in range(count) for part in ("in", "out")]
    return Record(
        run,
        folder,
        state,
        seconds=math.nan,  # its logs leave out the time spent evaluating
        steps=[entry["step"] for entry in entries[:sound]],
        parts=[[name, part] for name in domains for part in ("in", "out")],
        accuracy=[[entry[key] for key in keys] for entry in entries[:sound]],
    )
