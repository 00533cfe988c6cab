"""What a key may hold, and the dataclass field that carries such a rule."""

import copy
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from functools import cache
from typing import Any, NamedTuple

from dgbench.errors import require


class Rule(NamedTuple):
    text: str
    fits: Callable[[Any], object]
    kind: type | None = None  # so that 1, 1.0 and true are one value


def whole(least: int, most: float = math.inf) -> Rule:
    text = f"a whole number, {least} or more" if most == math.inf else f"a whole number from {least} to {most}"
    return Rule(text, lambda value: type(value) is int and least <= value <= most, int)


def number(text: str, fits: Callable[[float], bool]) -> Rule:
    return Rule(
        f"a number {text}", lambda value: type(value) in (int, float) and math.isfinite(value) and fits(value), float
    )


def one_of(*options: Any) -> Rule:
    text = "one of " + ", ".join(str(option).lower() for option in options)
    return Rule(text, lambda value: value in options, bool if True in options else None)


def optional(rule: Rule) -> Rule:
    return Rule(rule.text, lambda value: value is None or rule.fits(value), rule.kind)


def or_words(rule: Rule, *words: str) -> Rule:
    return Rule(f"{', '.join(words)} or {rule.text}", lambda value: value in words or rule.fits(value), rule.kind)


def list_of(rule: Rule) -> Rule:
    return Rule(f"a list, each {rule.text}", lambda value: isinstance(value, list) and all(map(rule.fits, value)))


def or_by_domain(rule: Rule) -> Rule:
    def fits(value: Any) -> bool:
        return all(map(rule.fits, value.values() if isinstance(value, dict) else [value]))

    return Rule(f"{rule.text}, or one for each domain", fits, rule.kind)


FLAG = one_of(True, False)
PATH = Rule("a path", lambda value: isinstance(value, str) and value)
NAME = Rule("a name", lambda value: isinstance(value, str | int))
MAPPING = Rule("a mapping such as {old: new}", lambda value: isinstance(value, dict))
DEVICE = Rule("auto, cpu, mps, cuda or cuda:N", lambda value: re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(value)))
POSITIVE = number("above 0", lambda value: value > 0)
NOT_NEGATIVE = number("of 0 or more", lambda value: value >= 0)
SHARE = number("from 0 to below 1", lambda value: 0 <= value < 1)


def key(default: Any, rule: Rule) -> Any:
    """A dataclass field that users can set."""
    metadata = {"rule": rule, "default": default}
    if isinstance(default, list | dict):
        return field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


@cache
def rules_of(schema: type) -> dict[str, Rule]:
    return {item.name: item.metadata["rule"] for item in fields(schema) if item.metadata}


@cache
def defaults_of(schema: type) -> dict[str, Any]:
    return {item.name: item.metadata["default"] for item in fields(schema) if item.metadata}


def as_kind(value: Any, kind: type | None) -> Any:
    """`value` as that kind of number or flag, where nothing is lost."""
    convertible = type(value) in (int, float) and math.isfinite(value)
    return kind(value) if kind in (int, float, bool) and convertible and kind(value) == value else value


def checked(name: str, value: Any, rule: Rule) -> Any:
    value = as_kind(value, rule.kind)
    require(rule.fits(value), f"{name} must be {rule.text}, not {value!r}")
    return value


def require_finite(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        require(not isinstance(value, float) or math.isfinite(value), f"{name} must be finite")


def checked_keys(schema: type, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Those of `values` that are keys of the schema."""
    rules = rules_of(schema)
    return {name: checked(prefix + name, values[name], rule) for name, rule in rules.items() if name in values}
