"""What decides a run's result, and so its id: its values, data and code."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dgbench import code, components
from dgbench.config import revisions
from dgbench.config.domains import Roles
from dgbench.config.template import Template
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.folds import Cast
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

    def format_1_versions(self) -> dict[str, Any]:
        """How that format named the user's code, where its results still stand."""
        own = {group: part for group, part in self.blank.components.items() if not components.is_built_in(part.target)}
        if not all(map(code.ran_as_written, own.values())):
            return {}
        return {f"{group}._version_": code.format_1_version(part) for group, part in own.items()}

    def run(self, roles: Roles, seed: int, draw: int) -> Run:
        dataset, training = self.dataset, self.blank.training
        cast = Cast(
            sources=tuple(roles.sources),
            targets=tuple(roles.targets),
            seed=seed,
            official=training.split == "official",
            whole_target=training.whole_target,
            pair=len(roles.targets) == 2 and not roles.chosen,
        )
        counted = training.epochs and dataset.catalog.present
        images = sum(map(len, dataset.fold(cast).training.values())) if counted else None
        return replace(
            self.blank,
            settings=self.settings | {"sources": roles.sources} if roles.chosen else self.settings,
            resolved=self.template.resolve(roles, seed, draw, images) | revisions.of_run(self.blank, dataset, cast),
            search=self.template.ranges(draw),
            sources=roles.sources,
            targets=roles.targets,
            seed=seed,
            draw=draw,
        )
