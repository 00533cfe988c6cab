"""Values that follow from a rule. A row holds the rule's label, since the value may differ among its runs.

The labels go into run ids, so their wording cannot change.
"""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from omegaconf import DictConfig, OmegaConf

from dgbench.config.loader import flatten, is_under, one_line_errors


@dataclass(frozen=True)
class Scaled:
    """A count of steps that was written for a run of `per` steps."""

    value: Any
    per: int

    def at(self, value: float, steps: int) -> float:
        return max(min(1, value), round(value * steps / self.per))

    def __str__(self) -> str:
        return f"{self.value} per {self.per} steps"


@dataclass(frozen=True)
class Excepted:
    """A shared value with an exception for one algorithm. All methods carry it, so their shared settings agree."""

    usual: Any
    algorithm: str
    value: Any

    def __str__(self) -> str:
        return f"{self.usual}; {self.value} for {self.algorithm}"


@dataclass(frozen=True)
class Converted:
    """Worked out from a key in other units."""

    key: str

    def __str__(self) -> str:
        return f"from {self.key}"


@dataclass(frozen=True)
class Follows:
    """An interpolation of a value that differs among runs."""

    text: str

    def __str__(self) -> str:
        return self.text


Derived = Scaled | Excepted | Converted | Follows


class Interpolations:
    """The keys of a config that are written in terms of others."""

    def __init__(self, written: dict[str, Any]) -> None:
        self.written = written
        self.texts = {key: str(value) for key, value in flatten(written).items() if "${" in str(value)}

    def following(self, keys: Iterable[str]) -> dict[str, str]:
        """Those that refer to any of `keys`, directly or through others, with their texts."""
        found: dict[str, str] = {}
        waiting = list(keys)
        references = {key: _references(key, text) for key, text in self.texts.items()}
        while waiting:
            name = waiting.pop()
            new = [key for key in references if key not in found and is_under(name, references[key])]
            found |= {key: self.texts[key] for key in new}
            waiting += new
        return found

    @cached_property
    def config(self) -> DictConfig:
        return OmegaConf.create(self.written)

    def resolve(self, keys: Iterable[str], values: dict[str, Any]) -> dict[str, Any]:
        """The values of `keys`, when the others that they refer to have `values`."""
        updates = values | {key: flatten(self.written)[key] for key in keys}
        with one_line_errors():
            for key, value in updates.items():
                OmegaConf.update(self.config, key, value, merge=False)
            resolved = {key: OmegaConf.select(self.config, key) for key in keys}
            return OmegaConf.to_container(OmegaConf.create(resolved), resolve=True)  # type: ignore[return-value]


def _references(key: str, text: str) -> list[str]:
    found = []
    for dots, name in re.findall(r"\$\{(?:oc\.select:)?(\.*)([\w.]+)[},\[]", text):
        parent = posixpath.normpath(key.replace(".", "/") + "/.." * len(dots)) if dots else "."
        found.append(name if parent == "." else f"{parent.replace('/', '.')}.{name}")
    return found
