"""Reading DomainBed's output folders as records, under dgbench's names."""

import json
import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from dgbench.keys import Request
from dgbench.reporting.domainbed_names import DATASETS, keys_of, method_name, translated
from dgbench.run import Run
from dgbench.store import Record, penalty_start

LOG = "results.jsonl"
ORIGIN = "DomainBed"
STEPS = 5001
BACKBONES = ("vit", "resnet50_augmix", "resnet18")
NO_SETTING = {*BACKBONES, "freeze_bn", "vit_dropout", "gda"}  # drawn, or shown otherwise
USUAL = {"data_augmentation": True, "linear_steps": 500}
USUAL |= dict.fromkeys(["class_balanced", "nonlinear_classifier", "dinov2", "vit_attn_tune", "lars"], False)
MODEL_KEY = re.compile(r"(model|backbone|arch|architecture|encoder|network|featurizer)(_?(type|name|arch))?")
UNSORTED = "logged."  # before a key that a fork or a method added, until it is known whether that is drawn


def _backbone(dataset: str, hparams: dict[str, Any], others: dict[str, Any]) -> str:
    named = [value for key, value in others.items() if MODEL_KEY.fullmatch(key) and isinstance(value, str)]
    if named or "MNIST" in dataset:
        return named[0] if named else "mnist_cnn"
    return next((name for name in BACKBONES if hparams.get(name)), "resnet50")


def _entries(folder: Path) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    text = (folder / LOG).read_bytes()
    if b"NaN" in text or b"Infinity" in text:  # Python writes these, and JSON does not have them
        text = re.sub(rb'": (NaN|-?Infinity)', b'": null', text)
    for line in text.splitlines():
        try:
            entry = orjson.loads(line)
        except orjson.JSONDecodeError:  # a job that was killed leaves half a line
            continue
        if entries and entry["step"] <= entries[-1]["step"]:  # and one that was restarted appends
            entries = []
        entries.append(entry)
    return entries


def _run(args: dict[str, Any], hparams: dict[str, Any], domains: list[str]) -> Run:
    targets = [domains[number] for number in sorted(args["test_envs"])]
    sources = [name for name in domains if name not in targets]
    algorithm, typed = args["algorithm"], json.loads(args.get("hparams") or "{}")
    names = keys_of(algorithm)
    given = {key: value for key, value in typed.items() if key not in names} | translated(algorithm, typed)
    others = {key: value for key, value in args.items() if MODEL_KEY.fullmatch(key)} | {
        key: value
        for key, value in hparams.items()
        if key not in (*NO_SETTING, *names) and USUAL.get(key, ...) != value
    }
    settings = {
        "origin": ORIGIN,
        "dataset": DATASETS.get(args["dataset"], [args["dataset"].lower()])[0],
        "algorithm": method_name(algorithm),
        "backbone": _backbone(args["dataset"], hparams, others),
        "protocol": "domainbed" if hparams.get("freeze_bn", True) else "domainbed_2024",
        "protocol.selection": "source",
        "steps": args["steps"] or STEPS,
        "eval_every": args["checkpoint_freq"],
        **{key: args.get(key) for key in ("task", "holdout_fraction", "uda_holdout_fraction")},
        **given,
        **({"sources": sources} if len(targets) > 2 else {}),
    }
    resolved = {key: value for key, value in translated(algorithm, hparams).items() if key not in given}
    return Run(
        settings=settings,
        resolved=resolved | {UNSORTED + key: value for key, value in others.items() if key not in given},
        search=dict.fromkeys(resolved, ORIGIN) if args["hparams_seed"] else {},
        sources=sources,
        targets=targets,
        seed=args["trial_seed"],
        draw=args["hparams_seed"],
        domains=domains,
        classes=[],
        request=Request(given=list(given) if settings["steps"] == STEPS else [*given, "steps"]),
    )


def read(folder: Path) -> Record:
    entries = _entries(folder)
    if not entries:
        raise ValueError("it has no whole line")
    args = entries[0]["args"]
    count = sum(key.startswith("env") and key.endswith("_out_acc") for key in entries[0])
    domains = DATASETS.get(args["dataset"], ("", []))[1]
    domains = domains if len(domains) == count else [f"env{number}" for number in range(count)]
    run = _run(args, entries[0]["hparams"], domains)
    sound = next((index for index, entry in enumerate(entries) if entry.get("loss", 0) is None), len(entries))
    finished = entries[-1]["step"] == (args["steps"] or STEPS) - 1 or (folder / "done").exists()
    keys = [f"env{number}_{part}_acc" for number in range(count) for part in ("in", "out")]
    return Record(
        run,
        folder,
        state="pending" if not finished else "done" if sound == len(entries) else "diverged",
        seconds=math.nan,  # its logs leave out the time spent evaluating
        full_objective=penalty_start(run),
        steps=[entry["step"] for entry in entries[:sound]],
        parts=[[name, part] for name in domains for part in ("in", "out")],
        accuracy=[[entry[key] for key in keys] for entry in entries[:sound]],
    )


def sort_out_keys(records: list[Record]) -> None:
    """Make each unknown key a setting, which separates rows, unless it is a number that the draw decides."""
    values: dict[tuple, dict[tuple, set]] = defaultdict(lambda: defaultdict(set))
    logged = [record for record in records if any(key.startswith(UNSORTED) for key in record.run.resolved)]
    for run in (record.run for record in logged):
        for key, value in run.group(UNSORTED[:-1]).items():
            if type(value) in (int, float):
                values[run.dataset, run.method, key][(run.draw, run.seed) if run.draw else ()].add(value)
    drawn = {
        name
        for name, by_draw in values.items()
        if len(set.union(*by_draw.values())) > 1 and all(len(found) == 1 for found in by_draw.values())
    }
    shared = {key for record in logged if record.run.method == "erm" for key in record.run.resolved}
    for record in logged:
        run = record.run
        settings = dict(run.settings)
        resolved: dict[str, Any] = {}
        for key, value in run.resolved.items():
            name = key.removeprefix(UNSORTED)
            own = type(value) in (int, float) and key not in shared  # one that ERM lacks is the method's
            is_setting = name != key and (run.dataset, run.method, name) not in drawn
            (settings if is_setting else resolved)[f"algorithm.{name}" if name != key and own else name] = value
        request = replace(run.request, given=[*run.request.given, *(settings.keys() - run.settings.keys())])
        record.run = replace(run, settings=settings, resolved=resolved, request=request)
