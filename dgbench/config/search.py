"""Random search: the value that a draw gives a hyperparameter."""

from functools import lru_cache
from typing import Any

import numpy as np

from dgbench.errors import require
from dgbench.hashing import seed_hash


def check_range(key: str, spec: Any) -> None:
    require(
        isinstance(spec, dict)
        and set(spec) <= {"uniform", "base", "floor", "choice", "name"}
        and (spec.get("choice") or (isinstance(spec.get("uniform"), list) and len(spec["uniform"]) == 2)),
        f"the range of {key} must be {{uniform: [low, high]}}, with optional base and floor, or {{choice: [...]}}",
    )


def _name(key: str, spec: dict[str, Any]) -> str:
    return spec.get("name", key.rpartition(".")[2])


def with_distinct_names(search: dict[str, Any]) -> dict[str, Any]:
    """Ranges of one name draw the same quantile. Where a key's own name is taken, its full key stands in."""
    taken, result = set(), {}
    for key, spec in search.items():
        result[key] = {"name": key} | spec if _name(key, spec) in taken else spec
        taken.add(_name(key, result[key]))
    return result


@lru_cache(maxsize=4096)
def _random(draw: int, seed: int, name: str, options: int) -> float:
    # One generator per name, so adding a hyperparameter changes no other.
    generator = np.random.RandomState(seed_hash(seed_hash(draw, seed), name))
    return generator.randint(options) if options else generator.random_sample()


def drawn_value(key: str, spec: dict[str, Any], draw: int, seed: int) -> Any:
    options = spec.get("choice") or []
    number = _random(draw, seed, _name(key, spec), len(options))
    if options:
        return options[int(number)]
    low, high = spec["uniform"]
    value = low + (high - low) * number
    value = spec["base"] ** value if "base" in spec else value
    return int(value // 1) if spec.get("floor") else value
