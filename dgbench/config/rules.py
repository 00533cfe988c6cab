"""What each top-level key may hold."""

import math
import re
from collections.abc import Callable
from typing import Any

from dgbench.errors import require
from dgbench.selection import RULES

Rule = tuple[str, Callable[[Any], object]]


def whole(least: int) -> Rule:
    return f"a whole number, {least} or more", lambda value: type(value) is int and value >= least


def number(text: str, fits: Callable[[float], bool]) -> Rule:
    return f"a number {text}", lambda value: type(value) in (int, float) and math.isfinite(value) and fits(value)


def one_of(*options: Any) -> Rule:
    return "one of " + ", ".join(str(option).lower() for option in options), lambda value: value in options


def optional(rule: Rule) -> Rule:
    return rule[0], lambda value: value is None or rule[1](value)


FLAG = one_of(True, False)
PATH: Rule = "a path", lambda value: isinstance(value, str) and value
SHARE = number("from 0 to below 1", lambda value: 0 <= value < 1)

# These decide a run's result.
TRAINING: dict[str, Rule] = {
    "steps": whole(1),
    "eval_every": whole(1),
    "batch_size": whole(1),
    "lr": number("above 0", lambda value: value > 0),
    "weight_decay": number("of 0 or more", lambda value: value >= 0),
    "dropout": SHARE,
    "optimizer": one_of("adam", "sgd"),
    "momentum": SHARE,
    "nesterov": FLAG,
    "schedule": one_of("constant", "cosine"),
    "freeze_bn": FLAG,
    "class_balanced": FLAG,
    "split": one_of("random", "official"),
    "whole_target": FLAG,
    "epochs": optional(whole(1)),
    "pooled_batch_size": optional(whole(1)),
    "frozen": FLAG,
    "frozen_hidden": ("a list of widths", lambda value: isinstance(value, list) and all(map(whole(1)[1], value))),
    "precision": one_of("auto", "bf16", "fp32"),
}
# These do not.
REQUEST: dict[str, Rule] = {
    "device": ("auto, cpu, cuda or cuda:N", lambda value: re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value))),
    "threads": optional(whole(1)),
    "compile": one_of(True, False, "cuda_graphs"),
    "data_on_device": FLAG,
    "results_dir": PATH,
    "data_dir": optional(PATH),
    "cache_dir": optional(PATH),
    "download": FLAG,
    "keep_weights": one_of("auto", True, False),
    "checkpoint_seconds": number("of 0 or more", lambda value: value >= 0),
    "max_jobs": optional(whole(1)),
    "selection": optional(one_of(*RULES)),
}
MAPPING: Rule = "a mapping such as {old: new}", lambda value: isinstance(value, dict)
OTHER: dict[str, Rule] = {
    "seed": whole(0),
    "draw": whole(0),
    "protocol.steps": whole(1),
    "protocol.selection": one_of("source", "pooled", "last"),
    "dataset.image_size": ("a whole number from 4 to 1024", lambda value: type(value) is int and 4 <= value <= 1024),
    "dataset.every": whole(1),
    "dataset.path": optional(PATH),
    "dataset.skip_damaged": FLAG,
    "dataset.rename": MAPPING,
    "dataset.rename_domains": MAPPING,
}


def check_values(values: dict[str, Any]) -> None:
    rules = TRAINING | REQUEST | OTHER
    for key, value in values.items():
        if key in rules:
            require(rules[key][1](value), f"{key} must be {rules[key][0]}, not {value!r}")
        require(not isinstance(value, float) or math.isfinite(value), f"{key} must be finite")
