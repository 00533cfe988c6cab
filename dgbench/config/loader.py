"""Hydra, set up to find dgbench's configs and the user's, and the parts of its own config that dgbench honours."""

import warnings
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from dgbench.components import allow_local_imports
from dgbench.errors import UserError, require
from dgbench.keys import DatasetConfig, Protocol, Request, Training
from dgbench.places import builtin, config_dirs
from dgbench.rules import defaults_of

SCHEMA = "dgbench_keys"  # the config that holds every key at its default
HONOURED = ("callbacks", "launcher", "mode", "searchpath", "sweeper.params", "job.name")
FILLED_IN = ("overrides", "runtime", "job.override_dirname", "job.config_name")  # by Hydra
VERSION_BASE: dict[str, Any] = {"version_base": "1.3"} if hydra.__version__.startswith("1.3") else {}


class Places(SearchPathPlugin):
    """Empty outside `search_path`, so that it leaves a program's own use of Hydra alone."""

    paths: ClassVar[list[str]] = []

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for path in reversed(self.paths):
            search_path.prepend("dgbench", path)


@cache
def _register() -> None:
    dataset = {key: value for key, value in defaults_of(DatasetConfig).items() if key != "path"}  # ??? if it needs one
    nested = {"dataset": dataset, "protocol": defaults_of(Protocol)}
    ConfigStore.instance().store(SCHEMA, defaults_of(Training) | defaults_of(Request) | nested, package="_global_")
    Plugins.instance().register(Places)


@contextmanager
def search_path(more: Sequence[str]) -> Iterator[None]:
    allow_local_imports()
    _register()
    outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    Places.paths = [*(f"file://{place}" for place in config_dirs()), *more]
    try:
        yield
    finally:
        Places.paths, GlobalHydra.instance().hydra = [], outer


@contextmanager
def visible(config: DictConfig) -> Iterator[None]:
    """Let ${hydra:...} see this composition."""
    outer, HydraConfig.instance().cfg = HydraConfig.instance().cfg, config  # type: ignore[assignment]
    try:
        yield
    finally:
        HydraConfig.instance().cfg = outer


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} needs a value; add {error.full_key}=...") from error
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise UserError(" ".join(str(error).split("Config search path")[0].split())) from error


def as_dict(config: Any, resolve: bool = True) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)  # type: ignore[return-value]


def flatten(tree: dict[str, Any], depth: int = 9, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict) and depth > 0
        flat |= flatten(value, depth - 1, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def is_under(key: str, parents: Sequence[str]) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


class Loader:
    def __init__(self, more: Sequence[str] = ()) -> None:
        """`more` are further places to search, as Hydra writes them: file://DIR or pkg://MODULE."""
        # hydra.initialize would search every imported module for its caller.
        with search_path(more), hydra.initialize_config_dir(str(builtin("conf")), "dgbench", **VERSION_BASE):
            self.hydra: ConfigLoader = GlobalHydra.instance().config_loader()

    def compose(self, name: str, words: Sequence[str]) -> DictConfig:
        with one_line_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Defaults list is missing `_self_`")  # last is what dgbench expects
            return self.hydra.load_configuration(name, list(words), RunMode.RUN)

    def options(self, group: str, kind: ObjectType = ObjectType.CONFIG) -> list[str]:
        # get_group_options would copy all of Hydra's stored configs first.
        sources = [source for source in self.hydra.get_sources() if source.is_group(group)]
        return sorted({name for source in sources for name in source.list(group, kind)})

    def groups(self) -> list[str]:
        return self.options("", ObjectType.GROUP)

    def files(self, name: str, words: Sequence[str]) -> list[str]:
        """The configs that go into a composition."""
        with one_line_errors(), warnings.catch_warnings(action="ignore"):
            entries = self.hydra.compute_defaults_list(name, list(words), RunMode.RUN).defaults
        return [entry.config_path for entry in entries if entry.config_path]

    def read(self, file: str) -> dict[str, Any]:
        """One config on its own."""
        source = next(source for source in self.hydra.get_sources() if source.is_config(file))
        with one_line_errors():
            return as_dict(source.load_config(file).config, resolve=False)

    def require_honoured(self, node: DictConfig) -> None:
        """Refuse the settings of Hydra's that dgbench would ignore."""
        usual = flatten(as_dict(self.compose("config", []).hydra, resolve=False))
        for key, value in flatten(as_dict(node, resolve=False)).items():
            if value != usual.get(key) and not is_under(key, (*HONOURED, *FILLED_IN)):
                require(not is_under(key, ["sweeper"]), "dgbench expands sweeps itself; use draw= for a search")
                folder = "; a run's folder is named by its id, under results_dir" if "dir" in key else ""
                raise UserError(f"dgbench does not use hydra.{key}{folder}")


def as_place(folder: str | Path) -> str:
    require(Path(folder).is_dir(), f"--config-dir: {folder} is not a folder")
    return f"file://{Path(folder).absolute()}"


def hand_over(words: list[str]) -> None:
    """Let Hydra's own command line answer, for --info and shell completion."""
    from unittest.mock import patch

    add = ArgumentParser.add_argument

    def without_help(*arguments: Any, help: object = None, **options: Any) -> object:
        return add(*arguments, **options)  # Python 3.14 refuses one of Hydra 1.3's help texts

    with (
        patch("sys.argv", ["dgbench", *words]),
        patch.object(ArgumentParser, "add_argument", without_help),
        search_path([]),
    ):
        hydra.main(config_path=None, config_name="config", **VERSION_BASE)(_no_job)()


def _no_job(config: DictConfig) -> None:
    raise AssertionError("these flags run no job")
