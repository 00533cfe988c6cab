"""What decides a run's result, and so its id: its values, data and code."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dgbench import code, components
from dgbench.config import revisions
from dgbench.config.domains import Roles
from dgbench.config.template import Template
from dgbench.datasets.dataset import Dataset, cast_of
from dgbench.errors import require
from dgbench.hashing import digest, digest_file
from dgbench.keys import Request, Training
from dgbench.rules import defaults_of
from dgbench.run import Run

# The first release put these in every id. Any other shared key is left out at its default.
IN_EVERY_ID = {
    *("steps", "eval_every", "batch_size", "lr", "weight_decay", "dropout", "optimizer", "momentum", "nesterov"),
    *("schedule", "freeze_bn", "class_balanced", "split", "whole_target", "epochs", "pooled_batch_size", "frozen"),
    *("frozen_hidden", "precision"),
}
MOST_DOMAINS_PER_STEP, DOMAINS_PER_STEP = 10, 8  # with more sources than the first, a step samples the second
TRAINER_VERSION = 1  # raised only when a fix changes every run; revisions.py has those that change some


class RunMaker:
    """Makes the runs of one table row."""

    def __init__(self, template: Template, request: Request, dataset: Dataset) -> None:
        self.template, self.dataset, catalog = template, dataset, dataset.catalog
        depths = set(catalog.bits.values())
        self.blank = Run(
            settings=template.values | {"dataset.image_size": request.dataset.image_size},
            resolved={},
            search={},
            sources=[],
            targets=[],
            seed=0,
            draw=0,
            domains=catalog.domains,
            classes=catalog.classes,
            images=len(catalog.table),
            bits=depths.pop() if len(depths) == 1 else None,
            request=replace(request, given=sorted(key for key in template.given if key in template.values)),
        )
        self.settings = self._without_neutral(template.labelled) | self._code() | self._data()
        self.settings |= revisions.of_row(self.blank, dataset)

    def _without_neutral(self, settings: dict[str, Any]) -> dict[str, Any]:
        neutral = {key: value for key, value in defaults_of(Training).items() if key not in IN_EVERY_ID}
        for group, component in self.blank.components.items():
            neutral |= {f"{group}.{key}": value for key, value in components.neutral_options(component.target).items()}
        return {key: value for key, value in settings.items() if key not in neutral or value != neutral[key]}

    def _code(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"trainer_version": TRAINER_VERSION}
        for group, component in self.blank.components.items():
            settings[f"{group}._target_"] = components.FIRST_NAME.get(component.target, component.target)
            settings[f"{group}._version_"] = code.version(component)
        if weights := self.blank.request.weights:
            require(Path(weights).is_file(), f"backbone.weights: {weights} is not a file")
            settings["backbone.weights"] = digest_file(Path(weights))
        return settings

    def _data(self) -> dict[str, Any]:
        template, catalog = self.template, self.dataset.catalog
        settings: dict[str, Any] = {
            "augment": template.choices["augment"],
            "protocol": template.choices["protocol"],
            "protocol.selection": template.protocol.selection,
            "dataset": catalog.name,
            "dataset.digest": catalog.digest,
            "dataset.image_size": self.blank.image_size,
        }
        if set(catalog.bits.values()) - {16}:
            settings["dataset.bits"] = self.blank.bits or catalog.bits
        given = self.dataset.given_splits(self.blank.training.split == "official") if catalog.present else None
        if given is not None:
            parts = [rows[given[rows] == name].tolist() for rows in catalog.rows.values() for name in ("train", "val")]
            settings["split.digest"] = digest(parts)
        return settings

    def earlier_versions(self) -> list[tuple[str, int | str]]:
        """How an earlier Python or format named the user's code, where its results still stand."""
        own = {group: part for group, part in self.blank.components.items() if not components.is_built_in(part.target)}
        namings = [code.python_3_12_version]
        if all(map(code.ran_as_written, own.values())):
            namings.append(code.format_1_version)
        named = [(f"{group}._version_", naming(part)) for naming in namings for group, part in own.items()]
        return [(key, name) for key, name in named if name != self.settings[key]]

    def _of_roles(self, roles: Roles) -> dict[str, Any]:
        """The row's settings. A pair of targets must agree with the single ones that it serves."""
        settings = self.settings | roles.fixed | ({"sources": roles.sources} if roles.chosen else {})
        sources = len(roles.sources) + (len(roles.targets) == 2 and not roles.chosen)
        asked = settings.pop("domains_per_step", "auto")
        if asked == "auto" and sources > MOST_DOMAINS_PER_STEP:
            asked = DOMAINS_PER_STEP
        return settings if asked in ("auto", "all") else settings | {"domains_per_step": asked}

    def run(self, roles: Roles, seed: int, draw: int) -> Run:
        dataset, catalog = self.dataset, self.dataset.catalog
        unseen = dataset.only_at(tuple(roles.fixed.get("test", ())))
        run = replace(
            self.blank,
            settings=self._of_roles(roles),
            search=self.template.ranges(draw),
            sources=roles.sources,
            targets=roles.targets,
            seed=seed,
            draw=draw,
            classes=[name for name in catalog.classes if name not in unseen] + unseen if unseen else catalog.classes,
            unseen=len(unseen),
        )
        cast, training = cast_of(run, self.blank.training), self.blank.training
        images = sum(map(len, dataset.fold(cast).training.values())) if training.epochs and catalog.present else None
        resolved = self.template.resolve(roles, seed, draw, images, run.settings.get("domains_per_step"))
        return replace(run, resolved=resolved | revisions.of_run(self.blank, dataset, cast))
