"""Finding and calling the code that a config's `_target_` names."""

import inspect
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from dgbench.errors import UserError, describe, require
from dgbench.places import config_dirs
from dgbench.run import Component

KINDS = {"int": ((int,), "a whole number"), "float": ((int, float), "a number"), "bool": ((bool,), "true or false")}
# Stored runs, exported models and users' configs may name code where it first lay.
MOVED = {
    "dgbench.adaptation.attack.Attack": "dgbench.attacks.Attack",
    "dgbench.algorithms.swad.SWAD": "dgbench.averaging.swad.SWAD",
    "dgbench.data.digits.colored": "dgbench.datasets.digits.colored",
    "dgbench.data.digits.rotated": "dgbench.datasets.digits.rotated",
    "dgbench.data.folder.list_folder": "dgbench.datasets.folder.list_folder",
    "dgbench.data.manifest.list_manifest": "dgbench.datasets.manifest.list_manifest",
}
FIRST_NAME = {new: old for old, new in MOVED.items()}  # what a run's id holds, so that moving code orphans no run


_signature = lru_cache(inspect.signature)  # every run asks for the same few


def is_built_in(target: str) -> bool:
    return target.startswith("dgbench.")


def allow_local_imports() -> None:
    """So that users need not install the modules in their own folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def locate(target: str) -> Any:
    allow_local_imports()
    module, _, name = MOVED.get(target, target).rpartition(".")
    try:
        return getattr(import_module(module), name)
    except Exception as error:
        raise UserError(f"cannot import {target}: {describe(error)}") from error


def build(component: Component, *arguments: Any, **offered: Any) -> Any:
    """Call it with its options, and with those of `offered` that it has parameters for."""
    factory, options = locate(component.target), component.options
    signature = _signature(factory)
    parameters = {key: value for key, value in offered.items() if key in signature.parameters} | options
    try:
        signature.bind(*arguments, **parameters)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[len(arguments) :]) or "no parameters"
        raise UserError(f"{component.target} {error}; it takes {names}") from error
    for name, parameter in signature.parameters.items():
        kind = KINDS.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)))
        if name in options and kind:
            require(type(options[name]) in kind[0], f"{name} must be {kind[1]}, not {options[name]!r}")
    return factory(*arguments, **parameters)


def neutral_options(target: str) -> dict[str, Any]:
    """A built-in parameter's Python default is its neutral value, which is no part of a run's id."""
    parameters = _signature(locate(target)).parameters.values() if is_built_in(target) else []
    return {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}


def require_declared(targets: Iterable[str], config_dir: str | Path | None = None) -> None:
    """A stored run or model may name only code that a config on this machine names, so opening one runs nothing new."""
    places = [*config_dirs(), Path(config_dir)] if config_dir else config_dirs()
    files = [file for place in places for file in place.rglob("*.yaml")]
    declared = {name for file in files for name in re.findall(rb"_target_:\s*['\"]?([\w.]+)", file.read_bytes())}
    for target in targets:
        require(
            {target.encode(), MOVED.get(target, target).encode()} & declared,
            f"this needs {target}; work in the folder whose conf/ names that code, or give --config-dir",
        )
