"""From a study and overrides to plain configs, with Hydra.

Hydra composes once per choice of config groups. Values are then set on copies, and seeds, draws and targets never
pass through it, which keeps a study of thousands of runs quick to expand.
"""

import copy
import csv
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from dgbench.errors import UserError, require, unknown
from dgbench.places import config_dirs
from dgbench.progress import say
from dgbench.run import FOLLOWUP_GROUPS, METHOD_GROUPS, group_of

GROUPS = ("dataset", "protocol", "backbone", "augment", *METHOD_GROUPS, *FOLLOWUP_GROUPS)
# Taken as typed. Hydra's grammar would refuse accents and brackets in them, and read 007 as 7.
TEXT = ("dataset.path", "dataset.name", "dataset.lists", "backbone.weights", "data_dir", "cache_dir", "results_dir")
DOMAIN_KEYS = ("target", "sources")
MAX_RUNS = 200_000


@dataclass
class Composed:
    """One config of a study, before seeds, draws and targets multiply it."""

    config: dict[str, Any]
    choices: dict[str, str | None]  # by config group
    given: set[str]  # the keys that the user or the study set
    words: list[str]  # the overrides that give this config
    seeds: list[Any]
    draws: list[Any]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def flatten(tree: dict[str, Any], depth: int = 9, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict) and depth > 0
        flat |= flatten(value, depth - 1, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def split_names(text: str) -> list[str]:
    """Comma-separated names, in either kind of quotes if they hold commas."""
    quote = '"' if '"' in text else "'"
    return [name.strip() for name in next(csv.reader([text], quotechar=quote, skipinitialspace=True), [])]


def _key_and_text(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    require(equals and not key.startswith("~"), f"'{word}' is not a command or a KEY=VALUE; see dgbench --help")
    bare = key.lstrip("+")
    if bare.startswith("dataset.rename"):  # a mapping starts empty, so Hydra wants a + before it
        return f"+{bare}", text
    return bare if bare in (*GROUPS, *TEXT, *DOMAIN_KEYS, "seed", "draw") else key, text


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} needs a value; add {error.full_key}=...") from error
    except (HydraException, OmegaConfBaseException, YAMLError, UnicodeDecodeError) as error:
        if isinstance(error, MissingConfigException) and "hydra/launcher/submitit" in str(error.missing_cfg_file):
            raise UserError("this launcher needs a plugin: pip install hydra-submitit-launcher") from error
        if isinstance(error, MissingConfigException) and error.missing_cfg_file == "hydra/launcher/joblib":
            raise UserError("this launcher needs a plugin: pip install hydra-joblib-launcher") from error
        raise UserError(" ".join(str(error).split("Config search path")[0].split())) from error


class Composer:
    def __init__(self, overrides: Sequence[str], study: str | None = None) -> None:
        setup_globals()
        JobRuntime().set("name", "dgbench")
        search_path = create_config_search_path(None)
        for place in reversed(config_dirs()):
            search_path.prepend("main", f"file://{place}")
        self.loader, self.parser = ConfigLoaderImpl(search_path), OverridesParser.create()
        self.study = study and study.removesuffix(".yaml")
        if self.study and self.study not in self.loader.get_group_options(""):
            raise unknown("study", study, [name for name in self.loader.get_group_options("") if name != "config"])
        self.hydra_words = [word for word in overrides if word.lstrip("+~").startswith(("hydra.", "hydra/"))]
        self.typed = dict(_key_and_text(word) for word in overrides if word not in self.hydra_words)
        self.hydra = self.load([]).hydra
        require("BasicSweeper" in self.hydra.sweeper._target_, "dgbench expands sweeps itself; use draw= for a search")
        swept = {key: str(value) for key, value in (self.hydra.sweeper.params or {}).items()}
        self.texts = swept | self.typed

    def load(self, words: list[str]) -> DictConfig:
        with one_line_errors():
            return self.loader.load_configuration(self.study or "config", [*self.hydra_words, *words], RunMode.RUN)

    def _words(self, key: str) -> list[list[str]]:
        """The overrides for each value that a key is swept over."""
        text = self.texts[key]
        if key in TEXT:
            is_sweep = key in ("dataset.path", "backbone.weights") and "," in text and not os.path.exists(text)
            names = split_names(text) if is_sweep else [text[1:-1] if text[:1] + text[-1:] in ("''", '""') else text]
            return [[f"{key}={'null' if name == 'null' else quoted(name)}"] for name in names]
        with one_line_errors():
            parser = OverridesParser.create(self.loader) if "glob(" in text else self.parser
            override = parser.parse_overrides([f"{key}={text}"])[0]
            if override.is_sweep_override():
                require(override.is_discrete_sweep(), f"{key}={text}: a sweep needs a list or a range")
                values = list(itertools.islice(override.sweep_string_iterator(), MAX_RUNS + 1))
            else:
                values = [override.get_value_element_as_str()]
        require(0 < len(values) <= MAX_RUNS, f"{key}={text} must give between 1 and {MAX_RUNS:,} values")
        return [self._option(key, value) if key in GROUPS else [f"{key}={value}"] for value in values]

    def _option(self, group: str, name: str) -> list[str]:
        options = self.loader.get_group_options(group)
        if name in options or (name == "null" and group in FOLLOWUP_GROUPS):
            return [f"{group}={name}"]
        if group == "backbone":
            import timm

            if timm.is_model(name):
                return ["backbone=timm", f"backbone.model={name}"]
            options = [*options, "or a timm model's name"]
        raise unknown(group, name, options)

    def _numbers(self, key: str) -> list[Any] | None:
        texts = [words[0].partition("=")[2] for words in self._words(key)] if key in self.texts else None
        return texts and [int(text) if text.isdecimal() else text for text in texts]

    def _study_keys(self) -> set[str]:
        """The keys that the study's files set."""
        paths = [entry.config_path for entry in self.loader.compute_defaults_list(self.study, [], RunMode.RUN).defaults]
        files = [
            self.loader.repository.load_config(path) for path in paths if path and "/" not in path and path != "config"
        ]
        return {key for file in files if file for key in flatten(as_dict(file.config, resolve=False))}

    def configs(self) -> list[Composed]:
        keys = [key for key in self.texts if key not in ("seed", "draw", *DOMAIN_KEYS)]
        words = {key: self._words(key) for key in keys}
        size = 1
        for options in words.values():
            size *= len(options)
        require(size <= MAX_RUNS, f"this study has more than the limit of {MAX_RUNS:,} runs")
        seeds, draws = self._numbers("seed"), self._numbers("draw")
        from_study = self._study_keys() if self.study else set()
        result, applied, skipped = [], set(), {}
        for choice in itertools.product(*(words[key] for key in keys if key in GROUPS)):
            group_words = [word for option in choice for word in option]
            base = self.load(group_words)
            choices = {group: base.hydra.runtime.choices.get(group) for group in GROUPS}
            base = OmegaConf.masked_copy(base, [str(key) for key in base if key != "hydra"])
            OmegaConf.set_struct(base, True)
            fitting = []
            for key in (key for key in keys if key not in GROUPS):
                if error := _misfit(base, key, choices):
                    # In a sweep, a method's own key goes to the methods that have it.
                    require(group_of(key) in (*METHOD_GROUPS, *FOLLOWUP_GROUPS), str(error))
                    skipped[key] = error
                else:
                    fitting.append(key)
            applied |= set(fitting)
            for values in itertools.product(*(words[key] for key in fitting)):
                value_words = [word for option in values for word in option]
                config = self._with_values(base, value_words)
                config |= {key: self.texts[key] for key in DOMAIN_KEYS if key in self.texts}
                given = from_study | {key.lstrip("+") for key in fitting}
                numbers = seeds or [config["seed"]], draws or [config["draw"]]
                result.append(Composed(config, choices, given, [*group_words, *value_words], *numbers))
        for key, error in skipped.items():
            # A study's key may go unused once the user has narrowed the study to other methods.
            require(key in applied or (key not in self.typed and group_of(key) in self.typed), str(error))
            if key in self.typed:
                say(f"{key} applies only to the methods that have it")
        return result

    def _with_values(self, base: DictConfig, words: list[str]) -> dict[str, Any]:
        config = copy.deepcopy(base)
        with one_line_errors():
            ConfigLoaderImpl._apply_overrides_to_config(self.parser.parse_overrides(words), config)
            result = as_dict(config)
        # 10 and 10.0 must be one run, and 1e3 steps a whole number.
        defaults = flatten(as_dict(base, resolve=False), depth=1)
        for key, value in flatten(result, depth=1).items():
            kind: type = int if key in ("steps", "epochs") else type(defaults.get(key))
            if {kind, type(value)} == {int, float} and (kind is float or value.is_integer()):
                parent, _, name = key.rpartition(".")
                (result[parent] if parent else result)[name] = kind(value)
        return result


def as_dict(config: Any, resolve: bool = True) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)  # type: ignore[return-value]


def _misfit(config: DictConfig, key: str, choices: dict[str, str | None]) -> UserError | None:
    """Why a key cannot be set in this config, if it cannot."""
    if key.startswith("+"):
        return None
    node = as_dict(config, resolve=False)
    parts = key.split(".")
    for depth, part in enumerate(parts):
        if not isinstance(node, dict) or part not in node:
            prefix = "".join(f"{name}." for name in parts[:depth])
            valid = [prefix + name for name in node if name != "_target_"] if isinstance(node, dict) else []
            owner = f" for {parts[0]}={choices[parts[0]]}" if parts[0] in choices else ""
            return UserError(f"unknown key '{key}'{owner}; choose from: {', '.join(valid) or '(it has none)'}")
        node = node[part]
    return None
