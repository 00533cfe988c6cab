"""A run: everything needed to train one model, as plain data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dgbench.hashing import digest

METHOD_GROUPS = ("algorithm", "averaging")  # these tell methods apart; all other settings are shared
FOLLOWUP_GROUPS = ("adapt", "attack")  # these act on a trained model


def group_of(key: str) -> str:
    return key.partition(".")[0]


@dataclass(frozen=True)
class Run:
    # The table row: flat keys as the user types them, before the draw. A value that follows from a rule
    # (such as scaling with the steps) is the text of that rule here, and a number in `resolved`.
    settings: dict[str, Any]
    resolved: dict[str, Any]
    search: dict[str, Any]  # the ranges that were drawn from
    sources: list[str]
    targets: list[str]
    seed: int
    draw: int
    domains: list[str]
    classes: list[str]
    # How the run was asked for: paths, device and the like. None of it is part of the identity.
    request: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return digest([self.settings, self.resolved, self.search, self.sources, self.targets, self.seed, self.draw])

    @cached_property
    def values(self) -> dict[str, Any]:
        return self.settings | self.resolved

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def group(self, name: str) -> dict[str, Any]:
        """The values under `name.`, without that prefix."""
        return {key.removeprefix(f"{name}."): value for key, value in self.values.items() if key.startswith(f"{name}.")}

    def changed(self, values: dict[str, Any]) -> "Run":
        return replace(self, resolved=self.resolved | values)

    @property
    def folder(self) -> Path:
        return Path(self.request["results_dir"]) / self.id

    @property
    def followup(self) -> str | None:
        return next((group for group in FOLLOWUP_GROUPS if group in self.settings), None)

    @property
    def source_run(self) -> "Run":
        """The plain training run behind an adaptation or an attack."""

        def plain(values: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in values.items() if group_of(key) not in FOLLOWUP_GROUPS}

        return replace(self, settings=plain(self.settings), resolved=plain(self.resolved), search=plain(self.search))

    @property
    def method(self) -> str:
        """The algorithm's name, with the averaging if the user added one."""
        name, averaging = self.settings["algorithm"], self.settings.get("averaging")
        return name if averaging in (None, name) else f"{name}+{averaging}"

    @property
    def method_keys(self) -> list[str]:
        """The method's own hyperparameters."""
        return [key for key in self.values if group_of(key) in METHOD_GROUPS and "." in key and "._" not in key]

    def __str__(self) -> str:
        stage = f" {self.followup}={self[self.followup]}" if self.followup else ""
        draw = f" draw={self.draw}" if self.draw else ""
        target = "+".join(self.targets) or "none"
        return f"{self.method} {self['dataset']} target={target} seed={self.seed}{draw}{stage}"
