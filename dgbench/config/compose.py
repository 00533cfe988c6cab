"""From a study and overrides to plain configs.

Hydra composes once per choice of config groups. Values are then set on copies, and seeds, draws and targets never
pass through it, which keeps a study of thousands of runs quick to expand.
"""

import copy
import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dgbench.config.domains import split_names
from dgbench.config.loader import SCHEMA, Loader, as_dict, as_place, flatten, is_under, one_line_errors, visible
from dgbench.errors import UserError, require, unknown
from dgbench.progress import say
from dgbench.rules import as_kind
from dgbench.run import COMPONENT_GROUPS, FOLLOWUP_GROUPS, METHOD_GROUPS, Component, group_of

GROUPS = ("dataset", "protocol", "augment", *COMPONENT_GROUPS)
# Taken as typed. Hydra's grammar would refuse accents and brackets in them, and read 007 as 7.
TEXT = (
    *("dataset.path", "dataset.name", "dataset.lists", "backbone.weights", "head.prompt"),
    *("data_dir", "cache_dir", "results_dir"),
)
MAPPINGS = ("dataset.rename", "dataset.rename_domains", "dataset.columns", "dataset.bits")  # any key may be added
DOMAIN_KEYS = ("target", "sources", "validation", "test")
RUN_KEYS = ("seed", "draw", *DOMAIN_KEYS)  # these multiply a config into runs
MAX_RUNS = 200_000


@dataclass(frozen=True, kw_only=True)
class Composed:
    """One config of a study, before seeds, draws and targets multiply it."""

    config: dict[str, Any]
    written: dict[str, Any]  # the same, with its interpolations as they were written
    choices: dict[str, str | None]  # by config group
    given: set[str]  # the keys that the user or the study set
    words: list[str]  # the overrides that give this config
    seeds: list[Any]  # under seed=auto, the first
    draws: list[Any]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _key_and_text(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    require(equals and not key.startswith("~"), f"'{word}' is not a command or a KEY=VALUE; see dgbench --help")
    bare = key.lstrip("+")
    if is_under(bare, MAPPINGS):
        return f"++{bare}", text
    return bare if bare in (*GROUPS, *TEXT, *RUN_KEYS) else key, text


class Composer:
    def __init__(self, overrides: Sequence[str], study: str | None = None, config_dir: str | Path | None = None):
        self.study, self.config_dir = study and study.removesuffix(".yaml"), config_dir
        self.hydra_words = [word for word in overrides if word.lstrip("+~").startswith(("hydra.", "hydra/"))]
        self.typed = dict(_key_and_text(word) for word in overrides if word not in self.hydra_words)
        self.parser, self.loader = OverridesParser.create(), self._make_loader()
        self.groups = {*GROUPS, *self.loader.groups()}
        # The first choice of each typed group counts, since an experiment may bring a sweep or a launcher.
        groups = [key for key in self.typed if self._is_group(key)]
        self.first_words = [word for key in groups for word in self._words(key, self.typed[key])[0]]
        self.whole = self._compose(self.first_words)
        self.hydra = self.whole.hydra
        if self.study or self.hydra_words or set(groups) - set(GROUPS):
            self.loader.require_honoured(self.hydra)
        swept = (as_dict(self.hydra.sweeper, resolve=False).get("params") or {}).items()
        self.texts = dict(_key_and_text(f"{key}={value}") for key, value in swept) | self.typed
        self.sequential = self.texts.get("seed", self.whole.seed) == "auto"
        if self.sequential and "algorithm" in self.texts:  # a comparison needs its baseline
            names = [words[0].partition("=")[2] for words in self._words("algorithm", self.texts["algorithm"])]
            self.texts["algorithm"] = ",".join(names if "erm" in names or "adapt" in self.texts else ["erm", *names])

    @cached_property
    def callbacks(self) -> dict[str, Any]:
        with visible(self.whole), one_line_errors():
            return as_dict(self.hydra.callbacks)

    @cached_property
    def launcher(self) -> Component | None:
        """None for this process itself."""
        if self.hydra.runtime.choices["hydra/launcher"] == "basic":
            return None
        with visible(self.whole), one_line_errors():
            options = as_dict(self.hydra.launcher)
        target = options.pop("_target_")
        require(
            not target.startswith("hydra_plugins."), "dgbench has launchers of its own; choose basic, joblib or slurm"
        )
        return Component(target, options)

    @property
    def is_sweep(self) -> bool:
        swept = (len(self._words(key, text)) > 1 for key, text in self.texts.items() if key not in DOMAIN_KEYS)
        return self.hydra.mode == RunMode.MULTIRUN or any(swept)

    def _make_loader(self) -> Loader:
        places = [as_place(self.config_dir)] if self.config_dir else []
        loader = Loader(places)
        if self.study and self.study not in loader.options(""):
            raise unknown("study", self.study, [name for name in loader.options("") if name not in ("config", SCHEMA)])
        words = [word for word in self.hydra_words if word.startswith("hydra.searchpath=")]
        if not self.study and not words:
            return loader
        with one_line_errors():
            more = as_dict(loader.compose(self.study or "config", words).get("hydra"), resolve=False)["searchpath"]
        return Loader([*places, *more]) if more else loader

    def _compose(self, words: list[str]) -> DictConfig:
        config = self.loader.compose(self.study or "config", [*self.hydra_words, *words])
        require("target" in config, f"begin the study {self.study} with the line `defaults: [config, _self_]`")
        for group, name in as_dict(config, resolve=False).items():
            if group in self.groups and isinstance(name, str):
                raise UserError(
                    f"to choose a group's option, write `hydra: {{sweeper: {{params: {{{group}: {name}}}}}}}`"
                )
        return config

    def _is_group(self, key: str) -> bool:
        return key.lstrip("+").partition("/")[0] in self.groups

    def _words(self, key: str, text: str) -> list[list[str]]:
        """The overrides for each value that a key is swept over."""
        if key in TEXT:
            is_sweep = key in ("dataset.path", "backbone.weights") and "," in text and not os.path.exists(text)
            names = split_names(text) if is_sweep else [text[1:-1] if text[:1] + text[-1:] in ("''", '""') else text]
            return [[f"{key}={'null' if name == 'null' else quoted(name)}"] for name in names]
        with one_line_errors():
            parser = OverridesParser.create(self.loader.hydra) if "glob(" in text else self.parser
            override = parser.parse_overrides([f"{key}={text}"])[0]
            if override.is_sweep_override():
                require(override.is_discrete_sweep(), f"{key}={text}: a sweep needs a list or a range")
                values = list(itertools.islice(override.sweep_string_iterator(), MAX_RUNS + 1))
            else:
                values = [override.get_value_element_as_str() if "{" not in text else text]
        require(0 < len(values) <= MAX_RUNS, f"{key}={text} must give between 1 and {MAX_RUNS:,} values")
        return [self._option(key, value) if key in GROUPS else [f"{key}={value}"] for value in values]

    def _option(self, group: str, name: str) -> list[str]:
        options = self.loader.options(group)
        if name in options or (name == "null" and group in FOLLOWUP_GROUPS):
            return [f"{group}={name}"]
        if group == "backbone":
            import timm

            if timm.is_model(name):
                return ["backbone=timm", f"backbone.model={name}"]
            options = [*options, "or a timm model's name"]
        raise unknown(group, name, options)

    def _numbers(self, key: str) -> list[Any]:
        texts = [words[0].partition("=")[2] for words in self._words(key, self.texts[key])] if key in self.texts else []
        return [int(text) if text.isdecimal() else text for text in texts]

    def _keys_in_files(self, group_words: list[str]) -> set[str]:
        """The keys that the study's and the experiment's files set."""
        if not self.study and all(word.partition("=")[0] in GROUPS for word in group_words):
            return set()
        files = self.loader.files(self.study or "config", group_words)
        own = [file for file in files if file.partition("/")[0] not in ("config", SCHEMA, "hydra", *GROUPS)]
        return {key for file in own for key in flatten(self.loader.read(file))}

    def configs(self) -> list[Composed]:
        words = {key: self._words(key, text) for key, text in self.texts.items() if key not in RUN_KEYS}
        require(
            math.prod(map(len, words.values())) <= MAX_RUNS, f"this study has more than the limit of {MAX_RUNS:,} runs"
        )
        groups = [key for key in words if self._is_group(key)]
        values = {key: options for key, options in words.items() if key not in groups}
        result: list[Composed] = []
        misfits: list[dict[str, UserError]] = []
        for choice in itertools.product(*(words[key] for key in groups)):
            group_words = [word for option in choice for word in option]
            whole = self.whole if group_words == self.first_words else self._compose(group_words)
            with visible(whole):
                configs, unfit = self._configs_of(whole, group_words, values)
            result += configs
            misfits.append(unfit)
        for key, error in {key: error for unfit in misfits for key, error in unfit.items()}.items():
            # A study's key may go unused once the user has narrowed the study to other methods.
            narrowed = key not in self.typed and group_of(key) in self.typed
            require(narrowed or any(key not in unfit for unfit in misfits), str(error))
            if key in self.typed:
                say(f"{key} applies only to the methods that have it")
        return result

    def _configs_of(
        self, whole: DictConfig, group_words: list[str], values: dict[str, list[list[str]]]
    ) -> tuple[list[Composed], dict[str, UserError]]:
        """The configs for one choice of groups, and the keys that do not apply to it."""
        require(
            all(
                as_dict(whole.hydra[key], resolve=False) == as_dict(self.hydra[key], resolve=False)
                for key in ("sweeper", "launcher")
            ),
            "these experiments have different sweeps or launchers; run them one at a time",
        )
        choices = {group: whole.hydra.runtime.choices.get(group) for group in GROUPS}
        base = OmegaConf.masked_copy(whole, [str(key) for key in whole if key != "hydra"])
        OmegaConf.set_struct(base, True)
        tree = as_dict(base, resolve=False)
        unfit = {key: error for key in values if (error := _misfit(tree, key, choices))}
        for key, error in unfit.items():  # in a sweep, a method's own key goes to the methods that have it
            require(group_of(key) in (*METHOD_GROUPS, *FOLLOWUP_GROUPS), str(error))
        fitting = [key for key in values if key not in unfit]
        given = self._keys_in_files(group_words) | {key.lstrip("+") for key in fitting}
        domains = {key: self.texts[key] for key in DOMAIN_KEYS if key in self.texts}
        seeds, draws, configs = self._numbers("seed"), self._numbers("draw"), []
        for choice in itertools.product(*(values[key] for key in fitting)):
            words = [word for option in choice for word in option]
            config, written = self._with_values(base, words)
            configs.append(
                Composed(
                    config=_like_defaults(config, tree) | domains,
                    written=written,
                    choices=choices,
                    given=given,
                    words=[*group_words, *words],
                    seeds=[0] if self.sequential else seeds or [config["seed"]],
                    draws=draws or [config["draw"]],
                )
            )
        return configs, unfit

    def _with_values(self, base: DictConfig, words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        config = copy.deepcopy(base)
        with one_line_errors():
            for override in self.parser.parse_overrides(words):
                adds = override.is_add() or override.is_force_add()
                OmegaConf.update(config, override.key_or_group, override.value(), force_add=adds)
            return as_dict(config), as_dict(config, resolve=False)


def _like_defaults(config: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """A component's numbers and flags take the type of their defaults, so that 10 and 10.0 are one run."""
    for group in ("dataset", *COMPONENT_GROUPS):
        for key, value in (config.get(group) or {}).items():
            if type(value) is not bool:
                config[group][key] = as_kind(value, type((defaults.get(group) or {}).get(key)))
    return config


def _misfit(node: Any, key: str, choices: dict[str, str | None]) -> UserError | None:
    """Why a key cannot be set in this config, if it cannot."""
    if key.startswith("+"):
        return None
    parts = key.split(".")
    for depth, part in enumerate(parts):
        if not isinstance(node, dict) or part not in node:
            prefix = "".join(f"{name}." for name in parts[:depth])
            valid = [prefix + name for name in node if name != "_target_"] if isinstance(node, dict) else []
            owner = f" for {parts[0]}={choices[parts[0]]}" if parts[0] in choices else ""
            return UserError(f"unknown key '{key}'{owner}; choose from: {', '.join(valid) or '(it has none)'}")
        node = node[part]
    return None
