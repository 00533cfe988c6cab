"""Finding the code that a config's `_target_` names, and telling its versions apart."""

import inspect
import re
import sys
import sysconfig
from collections.abc import Iterable
from importlib import import_module
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from dgbench.errors import UserError, describe, require
from dgbench.hashing import digest, digest_file
from dgbench.places import config_dirs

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
_loaded: dict[Path, str] = {}  # each file of the user's, as it was when this process first saw it


def locate(target: str) -> Any:
    """Import `module.name`. Modules in the current folder count, so that users need not install theirs."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module, _, name = MOVED.get(target, target).rpartition(".")
    try:
        return getattr(import_module(module), name)
    except Exception as error:
        raise UserError(f"cannot import {target}: {describe(error)}") from error


def build(config: dict[str, Any], *arguments: Any, **offered: Any) -> Any:
    """Call a config's `_target_` with its other keys, and with those of `offered` that it has parameters for."""
    factory = locate(config["_target_"])
    signature = inspect.signature(factory)
    parameters = {key: value for key, value in offered.items() if key in signature.parameters}
    parameters |= {key: value for key, value in config.items() if key not in ("_target_", "_version_")}
    try:
        signature.bind(*arguments, **parameters)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[len(arguments) :]) or "no parameters"
        raise UserError(f"{config['_target_']} {error}; it takes {names}") from error
    for name, parameter in signature.parameters.items():
        if name in config and (kind := KINDS.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)))):
            require(type(config[name]) in kind[0], f"{name} must be {kind[1]}, not {config[name]!r}")
    return factory(*arguments, **parameters)


def version(target: str) -> int | str:
    """Built-in code carries a number. A user's is known by its source, with the modules beside it that it imports."""
    factory = locate(target)
    module = inspect.getmodule(factory)
    inherited = getattr(factory, "version", 1)
    if target.startswith("dgbench."):
        return inherited
    require(
        getattr(module, "__file__", None), f"{target} must be defined in a file, so that its runs can be told apart"
    )
    assert module is not None and module.__file__ is not None
    path = Path(module.__file__)
    files = {path}
    root = path.parents[module.__name__.count(".") + (path.name == "__init__.py")]
    if not path.is_relative_to(sysconfig.get_path("purelib")):
        finder = ModuleFinder(path=[str(root)], excludes=["dgbench"])
        finder.import_hook(target.rpartition(".")[0])
        files |= {Path(name) for found in finder.modules.values() if (name := vars(found)["__file__"])}
    for file in files:
        now = digest_file(file)
        require(_loaded.setdefault(file, now) == now, f"{file} changed after Python imported it; start Python again")
    return digest([inherited, sorted(_loaded[file] for file in files)])[:10]


def require_unchanged(settings: dict[str, Any]) -> None:
    for key, target in settings.items():
        if key.endswith("._target_"):
            planned = settings[key.replace("_target_", "_version_")]
            require(version(target) == planned, f"{target} is no longer the code that this run was made with")


def require_declared(targets: Iterable[str]) -> None:
    """A stored run or model may name only code that a config on this machine names, so opening one runs nothing new."""
    files = [file for place in config_dirs() for file in place.rglob("*.yaml")]
    declared = {name for file in files for name in re.findall(rb"_target_:\s*['\"]?([\w.]+)", file.read_bytes())}
    for target in targets:
        require(
            MOVED.get(target, target).encode() in declared,
            f"this needs {target}; work in the folder whose conf/ names that code",
        )
