"""From a composed config to its runs. A value of the user's beats a draw's, which beats a default."""

from pathlib import Path
from typing import Any

from dgbench import components
from dgbench.config.compose import DOMAIN_KEYS, GROUPS, Composed, Composer, flatten
from dgbench.config.domains import Roles
from dgbench.config.rules import REQUEST, TRAINING, check_values
from dgbench.config.search import check_range, drawn_value
from dgbench.datasets.dataset import Dataset
from dgbench.errors import require, unknown
from dgbench.hashing import digest, digest_file
from dgbench.run import FOLLOWUP_GROUPS, METHOD_GROUPS, Run, group_of

TRAINER_VERSION = 1  # raised when the trainer or the data pipeline changes results
FULL_STEPS = 5001  # what a method's step counts are written for
KEYS = (*GROUPS, *TRAINING, *REQUEST, *DOMAIN_KEYS, "seed", "draw", "search", "when")


def make_request(composed: Composed) -> dict[str, Any]:
    """The part of a config that is no part of a run's identity."""
    config = composed.config
    for key in config:
        if key not in KEYS:
            raise unknown("key", key, KEYS)
    check_values(flatten(config, depth=1))
    for key, numbers in (("seed", composed.seeds), ("draw", composed.draws)):
        for number in numbers:
            check_values({key: number})

    def absolute(path: str | None) -> str | None:
        return path and str(Path(path).expanduser().absolute())

    dataset = config["dataset"] | {key: absolute(config["dataset"].get(key)) for key in ("path", "lists")}
    require("_target_" in dataset, f"dataset={composed.choices['dataset']} needs a _target_ that names its code")
    if dataset["name"] is None and dataset["path"] is None:
        dataset["name"] = composed.choices["dataset"]
    request = {key: config[key] for key in REQUEST} | {key: absolute(config[key]) for key in ("data_dir", "cache_dir")}
    request["results_dir"] = str(Path(config["results_dir"]).expanduser())
    return request | {"dataset": dataset, "weights": absolute(config["backbone"].get("weights"))}


def single_request(overrides: list[str], study: str | None = None) -> tuple[Composed, dict[str, Any]]:
    """For commands about one dataset."""
    configs = Composer(overrides, study).configs()
    require(all(other.config["dataset"] == configs[0].config["dataset"] for other in configs), "give one dataset")
    return configs[0], make_request(configs[0])


class Row:
    """A config before its draw, less target and seed."""

    def __init__(self, composed: Composed, request: dict[str, Any], dataset: Dataset) -> None:
        config, self.given, self.dataset = composed.config, composed.given, dataset
        self.values = {key: config[key] for key in TRAINING}
        self.search = dict(config["search"] or {})
        self.scaled = {"eval_every": config["protocol"]["steps"]}
        self.rules: dict[str, Any] = {}  # settings that stand as a rule, in place of their value
        self._add_components(composed, request)
        self._apply_conditions(config["when"] or {}, composed.choices)
        self._choose_units()
        for key in self.given & self.values.keys():
            self.search.pop(key, None)
            self.scaled.pop(key, None)
        self.search = {key: spec for key, spec in self.search.items() if spec is not None}
        for key in (*self.search, *self.scaled):
            require(key in self.values, f"{key} is listed under search or scale_with_steps, but has no default")
        for key, spec in self.search.items():
            check_range(key, spec)
        self.rules |= {key: f"{self.values[key]} per {steps} steps" for key, steps in self.scaled.items()}
        check_values(self.values)
        self._check_combination(request)
        self.settings = self.values | self.rules
        given = sorted(key for key in self.given if key in self.values)
        self.request = request | {"given": given}

    def _add_components(self, composed: Composed, request: dict[str, Any]) -> None:
        config, values, catalog = composed.config, self.values, self.dataset.catalog
        for group in ("backbone", *METHOD_GROUPS, *FOLLOWUP_GROUPS):
            node = dict(config.get(group) or {})
            if not node and group not in ("backbone", "algorithm"):
                continue
            require("_target_" in node, f"{group}={composed.choices[group]} needs a _target_ that names its code")
            self.search |= {f"{group}.{key}": spec for key, spec in (node.pop("search", None) or {}).items()}
            self.scaled |= {f"{group}.{key}": FULL_STEPS for key in node.pop("scale_with_steps", ())}
            values |= {group: composed.choices[group], f"{group}._version_": components.version(node["_target_"])}
            node["_target_"] = components.FIRST_NAME.get(node["_target_"], node["_target_"])
            values |= {f"{group}.{key}": value for key, value in node.items()}
        if values["backbone"] == "timm" or "backbone.model" in self.given:
            values["backbone"] = values["backbone.model"]
        if weights := request["weights"]:
            require(Path(weights).is_file(), f"backbone.weights: {weights} is not a file")
            values["backbone.weights"] = digest_file(Path(weights))
        values |= flatten({"augment": config["augment"]}, depth=2) | {
            "augment": composed.choices["augment"],
            "protocol": composed.choices["protocol"],
            "protocol.selection": config["protocol"]["selection"],
            "dataset": catalog.name,
            "dataset.digest": catalog.digest,
            "dataset.image_size": config["dataset"]["image_size"],
            "trainer_version": TRAINER_VERSION,
        }
        if values["split"] == "official" and catalog.present:
            values["split.digest"] = digest([rows.tolist() for rows in self.dataset.split("official", 0).values()])

    def _apply_conditions(self, when: dict[str, dict[str, Any]], choices: dict[str, str | None]) -> None:
        # Algorithms come last, so that their exceptions are told against the value that the others get.
        for condition in sorted(when, key=lambda condition: condition.startswith("algorithm=")):
            group, _, name = condition.partition("=")
            require(group in choices, f"when: '{condition}' must look like algorithm=NAME or dataset=NAME")
            for key, value in flatten(when[condition]).items():
                if key in self.given:
                    continue
                if group == "algorithm" and group_of(key) not in METHOD_GROUPS and key in self.values:
                    # All methods carry the same text, so they still count as having the same shared settings.
                    self.rules[key] = f"{self.rules.get(key, self.values[key])}; {value} for {name}"
                if choices[group] == name:
                    require(key in self.values, f"when: {condition} sets the unknown key {key}")
                    self.values[key] = value

    def _choose_units(self) -> None:
        for key, other in (("steps", "epochs"), ("batch_size", "pooled_batch_size")):
            require(not {key, other} <= self.given or not self.values[other], f"give {key} or {other}, not both")
            if key in self.given:
                self.values[other] = None
            elif self.values[other]:
                self.rules[key] = f"from {other}"
                self.search.pop(key, None)

    def _check_combination(self, request: dict[str, Any]) -> None:
        values = self.values
        for key, applies, need in (
            ("momentum", values["optimizer"] == "sgd", "optimizer=sgd"),
            ("nesterov", values["optimizer"] == "sgd", "optimizer=sgd"),
            ("frozen_hidden", values["frozen"], "protocol=frozen"),
            ("freeze_bn", not values["frozen"], "a backbone that trains"),
        ):
            require(applies or key not in self.given, f"{key} applies only with {need}")
        require(not ("adapt" in values and "attack" in values), "give adapt or attack, not both")
        require(
            not (values["frozen"] and "attack" in values), "an attack needs pixels, and protocol=frozen has features"
        )
        rule = request["selection"]
        require(
            rule != "oracle" or not values["whole_target"], "selection=oracle needs a protocol that splits the target"
        )
        require(rule != "leave-one-out" or not values["epochs"], "selection=leave-one-out needs steps, not epochs")

    def run(self, roles: Roles, seed: int, draw: int) -> Run:
        search = self.search if draw else {}
        values = self.values | {key: drawn_value(key, spec, draw, seed) for key, spec in search.items()}
        if values["pooled_batch_size"]:
            values["batch_size"] = max(1, round(values["pooled_batch_size"] / len(roles.sources)))
        if values["epochs"] and self.dataset.catalog.present:
            images = sum(len(self.dataset.split(values["split"], seed)[name, "in"]) for name in roles.sources)
            per_step = values["pooled_batch_size"] or values["batch_size"] * len(roles.sources)
            values["steps"] = values["epochs"] * max(1, images // per_step)
        for key, steps in self.scaled.items():
            values[key] = max(min(1, values[key]), round(values[key] * values["steps"] / steps))
        resolved = {key: values[key] for key in (*search, *self.rules)}
        settings = self.settings | {"sources": roles.sources} if roles.chosen else self.settings
        catalog = self.dataset.catalog
        return Run(
            settings,
            resolved,
            search,
            roles.sources,
            roles.targets,
            seed,
            draw,
            catalog.domains,
            catalog.classes,
            self.request,
        )
