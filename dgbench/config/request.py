"""The part of a composed config that is no part of a run's id."""

from pathlib import Path
from typing import Any

from dgbench.config.compose import GROUPS, RUN_KEYS, Composed, Composer
from dgbench.errors import UserError, require, unknown
from dgbench.keys import DatasetConfig, Request, Training
from dgbench.places import absolute
from dgbench.rules import checked, checked_keys, one_of, optional, rules_of, whole
from dgbench.selection import RULES

KEYS = (*GROUPS, *rules_of(Training), *rules_of(Request), *RUN_KEYS, "search", "when")


def make_request(composed: Composed) -> Request:
    config = composed.config
    for key in config:
        if key not in KEYS:
            raise unknown("key", key, KEYS)
    for key, numbers in (("seed", composed.seeds), ("draw", composed.draws)):
        for number in numbers:
            checked(key, number, whole(0))
    values = checked_keys(Request, config)
    checked("selection", values["selection"], optional(one_of(*RULES)))
    places: dict[str, Any] = {
        "data_dir": absolute(values["data_dir"]),
        "cache_dir": absolute(values["cache_dir"]),
        "results_dir": str(Path(values["results_dir"]).expanduser()),
        "weights": absolute(config["backbone"].get("weights")),
    }
    return Request(**values | places, dataset=_dataset(config["dataset"], composed.choices["dataset"]))


def _dataset(node: dict[str, Any], choice: str | None) -> DatasetConfig:
    require("_target_" in node, f"dataset={choice} needs a _target_ that names its code")
    node = node | checked_keys(DatasetConfig, node, "dataset.")
    node |= {key: absolute(node.get(key)) for key in ("path", "lists")}
    if node["name"] is None and node["path"] is None:
        node["name"] = choice
    try:
        return DatasetConfig.from_dict(node)
    except TypeError as error:
        raise UserError(f"dataset={choice}: {error}") from error


def single_request(composer: Composer) -> tuple[Composed, Request]:
    """For commands about one dataset."""
    configs = composer.configs()
    require(all(other.config["dataset"] == configs[0].config["dataset"] for other in configs), "give one dataset")
    return configs[0], make_request(configs[0])
