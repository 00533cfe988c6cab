"""A run: everything needed to train one model, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import orjson

from dgbench.hashing import digest
from dgbench.keys import Request, Training
from dgbench.rules import rules_of

METHOD_GROUPS = ("algorithm", "averaging")  # these tell methods apart; all other settings are shared
FOLLOWUP_GROUPS = ("adapt", "attack")  # these act on a trained model
COMPONENT_GROUPS = ("backbone", "head", *METHOD_GROUPS, *FOLLOWUP_GROUPS)
DATA_VERSION = "dataset._version_"  # present where a fix changed how this data is split or read
RECIPE = "algorithm.recipe."  # before a shared key, it gives a method's own value for that key
BY_IMAGE = "frozen_views"  # present where an image's cached views depend on nothing but that image
VIEWS = ("ordinary", "strong")


def target_name(targets: Sequence[str]) -> str:
    return "+".join(targets) or "none"


def short_name(targets: Sequence[str]) -> str:
    return target_name(targets) if len(targets) < 5 else f"{targets[0]}+{len(targets) - 1}more"


def group_of(key: str) -> str:
    return key.partition(".")[0]


@lru_cache(maxsize=1024)
def _shared_request(text: bytes) -> Request:
    """The runs of a row have one request, and a report reads thousands."""
    return Request.from_dict(orjson.loads(text))


@dataclass(frozen=True)
class Component:
    """A piece of code that a config names, with its arguments."""

    target: str
    options: dict[str, Any] = field(default_factory=dict)
    group: str = ""
    name: str = ""
    version: int | str = 1


@dataclass(frozen=True, kw_only=True)
class Run:
    # The table row: flat keys as the user types them, before the draw. A value that follows from a rule
    # (such as scaling with the steps) is the label of that rule here, and a number in `resolved`.
    settings: dict[str, Any]
    resolved: dict[str, Any]
    search: dict[str, Any]  # the ranges that were drawn from
    sources: list[str]
    targets: list[str]
    seed: int
    draw: int
    # The rest is no part of the id.
    domains: list[str]
    classes: list[str]
    unseen: int = 0  # the last so many classes occur only at test sites, and the model has no output for them
    images: int = 0  # in the dataset
    bits: int | None = None  # of the images that have more than 8
    request: Request = Request()

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        arguments: dict[str, Any] = values | {"request": _shared_request(orjson.dumps(values["request"]))}
        return cls(**arguments)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"request": self.request.to_dict()}

    @cached_property
    def id(self) -> str:
        return digest([self.settings, self.resolved, self.search, self.sources, self.targets, self.seed, self.draw])

    @property
    def folder(self) -> Path:
        return Path(self.request.results_dir) / self.id

    @cached_property
    def values(self) -> dict[str, Any]:
        return self.settings | self.resolved

    @cached_property
    def training(self) -> Training:
        return Training(**{name: self.values[name] for name in rules_of(Training) if name in self.values})

    @property
    def dataset(self) -> str:
        return self.settings["dataset"]

    @property
    def data_digest(self) -> str:
        return self.settings["dataset.digest"]

    @property
    def image_size(self) -> int:
        return self.settings["dataset.image_size"]

    @property
    def resize(self) -> str:
        """How evaluation brings an image to that size."""
        return "center_crop" if self.values.get("backbone.resize") == "center_crop" else "squash"

    @property
    def protocol(self) -> str:
        return self.settings["protocol"]

    @property
    def rule(self) -> str:
        """The protocol's own selection rule, which never looks at the target."""
        return self.settings["protocol.selection"]

    @cached_property
    def components(self) -> dict[str, Component]:
        found = {}
        for group in (group for group in COMPONENT_GROUPS if group in self.settings):
            options = {key: value for key, value in self.group(group).items() if not key.startswith("recipe.")}
            target, version = options.pop("_target_", ""), options.pop("_version_", 1)
            found[group] = Component(target, options, group, self.settings[group], version)
        return found

    @property
    def backbone(self) -> Component:
        return self.components["backbone"]

    @property
    def head(self) -> Component | None:
        """None for the linear head."""
        return self.components.get("head")

    @property
    def has_text_head(self) -> bool:
        return self.settings.get("head._target_") == "dgbench.heads.TextHead"

    @property
    def algorithm(self) -> Component:
        return self.components["algorithm"]

    @property
    def averaging(self) -> Component | None:
        return self.components.get("averaging")

    @property
    def followup(self) -> Component | None:
        """The adaptation or attack, if this run is one."""
        for group in FOLLOWUP_GROUPS:
            if group in self.settings:
                return self.components[group]
        return None

    @property
    def chosen_sources(self) -> bool:
        """Whether the user chose them, rather than leaving a domain out."""
        return "sources" in self.settings

    @property
    def validation_sites(self) -> list[str]:
        return self.settings.get("validation", [])

    @property
    def test_sites(self) -> list[str]:
        return self.settings.get("test", [])

    @property
    def tested(self) -> list[str]:
        return self.targets + self.test_sites

    @property
    def metric(self) -> str:
        return self.settings.get("metric", "accuracy")

    @property
    def model_classes(self) -> list[str]:
        return self.classes[: len(self.classes) - self.unseen]

    @property
    def images_per_step(self) -> int:
        return self.training.batch_size * self.training.domains_in_a_step(len(self.sources))

    @property
    def is_pair(self) -> bool:
        """Whether it exists only to serve the leave-one-out rule."""
        return len(self.targets) == 2 and not self.chosen_sources

    def group(self, name: str) -> dict[str, Any]:
        """The values under `name.`, without that prefix."""
        return {key.removeprefix(f"{name}."): value for key, value in self.values.items() if key.startswith(f"{name}.")}

    def changed(self, values: dict[str, Any]) -> Self:
        return replace(self, resolved=self.resolved | values)

    def requested(self, request: Request) -> Self:
        return replace(self, request=request)

    def without(self, groups: tuple[str, ...]) -> Self:
        def rest(values: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in values.items() if group_of(key) not in groups}

        return replace(self, settings=rest(self.settings), resolved=rest(self.resolved), search=rest(self.search))

    @property
    def source_run(self) -> Self:
        """The plain training run behind an adaptation or an attack."""
        return self.without(FOLLOWUP_GROUPS)

    @property
    def method(self) -> str:
        """The algorithm's name, with the averaging if the user added one."""
        name, averaging = self.settings["algorithm"], self.settings.get("averaging")
        return name if averaging in (None, name) else f"{name}+{averaging}"

    @property
    def method_keys(self) -> list[str]:
        """The method's own hyperparameters."""
        own = (key for key in self.values if group_of(key) in METHOD_GROUPS and "." in key)
        return [key for key in own if "._" not in key and not key.startswith(RECIPE)]

    @property
    def recipe(self) -> dict[str, Any]:
        """The shared keys for which the method brings values of its own, with those values."""
        return {name: self.values[name] for name in self.group(RECIPE.rstrip("."))}

    def __str__(self) -> str:
        followup = f" {self.followup.group}={self.followup.name}" if self.followup else ""
        draw = f" draw={self.draw}" if self.draw else ""
        return f"{self.method} {self.dataset} target={short_name(self.targets)} seed={self.seed}{draw}{followup}"
