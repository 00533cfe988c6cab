"""A dataset as one ordered table of examples, whatever it was listed from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgbench import components
from dgbench.datasets.names import unify
from dgbench.datasets.survey import survey
from dgbench.errors import UserError, require
from dgbench.hashing import digest, digest_bytes

# Keys of a dataset's config that dgbench reads itself. The others go to its `_target_`.
OWN_KEYS = (
    "name",
    "path",
    "image_size",
    "rename",
    "rename_domains",
    "skip_damaged",
    "every",
    "lists",
    "benchmark",
    "download",
)


class MissingData(UserError):
    """A benchmark that is not on this machine."""


@dataclass
class Catalog:
    name: str
    domains: list[str]
    classes: list[str]
    # By domain, class and file name. Columns: domain, label, group, part, content, and path or image.
    table: pd.DataFrame
    damaged: pd.DataFrame  # files that are not in the table: path, fault
    present: bool = True  # false for a stand-in

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Categorical(self.table.label, self.classes).codes.astype(np.int64)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Each domain's positions in the table."""
        return {domain: np.flatnonzero(self.table.domain == domain) for domain in self.domains}

    @cached_property
    def digest(self) -> str:
        return digest([self.classes, *(self.table[name].tolist() for name in ("domain", "label", "group", "content"))])

    def thinned(self, every: int) -> "Catalog":
        """Every n-th image of each domain and class, under a name that says so."""
        kept = self.table[self.table.groupby(["domain", "label"]).cumcount() % every == 0].reset_index(drop=True)
        return self if every == 1 else replace(self, name=f"{self.name}_every{every}", table=kept)


def find_path(config: dict[str, Any], data_dir: Path) -> Path | None:
    """Where the data lies; None for data that needs no files."""
    if config["path"] is not None:
        return Path(config["path"]).expanduser().absolute()
    if not config.get("benchmark"):
        return None
    places = [data_dir / folder for folder in config["benchmark"]["folders"]]
    for place in places:
        if place.is_dir():
            return place.absolute()
    fetch = f"run `dgbench download {config['name']}`, or " if config.get("download") else ""
    raise MissingData(f"{config['name']} is not at {places[0]}; {fetch}set data_dir or dataset.path to a copy")


def open_catalog(config: dict[str, Any], data_dir: Path, cache_dir: Path) -> Catalog:
    path = find_path(config, data_dir)
    lister = {key: value for key, value in config.items() if key not in OWN_KEYS}
    table = components.build(lister, path=path and str(path), image_size=config["image_size"]).reset_index(drop=True)
    require(
        {"domain", "label"} <= set(table) and {"path", "image"} & set(table) and len(table),
        f"{config['_target_']} must return a table with the columns domain, label, and path or image",
    )
    for column in ("domain", "label", "group", "part"):
        table[column] = table[column].fillna("").astype(str) if column in table else ""

    benchmark = config.get("benchmark") or {}
    known = list(benchmark.get("domains", ()))
    everywhere = pd.Series("the dataset", table.index)
    table["domain"] = unify(table.domain, everywhere, config["rename_domains"], known, "dataset.rename_domains")
    names = benchmark["classes"] if isinstance(benchmark.get("classes"), list) else ()
    table["label"] = unify(table.label, table.domain, config["rename"], names, "dataset.rename")

    if "path" in table:
        table["path"] = table.path.astype(str)
        table = table.join(survey(table.path.tolist(), str(path or config["_target_"]), cache_dir))
        # As torchvision orders a class folder: by subfolder, then by file name.
        table["order"] = ["\0".join(file.rpartition("/")[::2]) for file in table.get("file", table.path)]
    else:
        table["content"] = [digest_bytes(str(image.shape).encode() + image.tobytes()) for image in table.image]
        table = table.assign(path="", mode="RGB", fault="", truncated=False, order=table.index)
    damaged, table = table[table.fault != ""], table[table.fault == ""]

    present = set(table.domain)
    in_order = table.domain.unique() if "image" in table else sorted(present)
    domains = [name for name in dict.fromkeys([*known, *in_order]) if name in present]
    table = table.assign(rank=table.domain.map(domains.index)).sort_values(["rank", "label", "order"], kind="stable")
    name = (
        config["name"] if config["name"] is not None else path.stem if path and path.is_file() else path and path.name
    )
    return Catalog(
        str(name), domains, sorted(set(table.label)), table.reset_index(drop=True), damaged[["path", "fault"]]
    )


def stand_in(config: dict[str, Any]) -> Catalog:
    """A benchmark's outline from its config, so that a study can be planned before the data is there."""
    counts, classes = config["benchmark"]["domains"], config["benchmark"]["classes"]
    classes = classes if isinstance(classes, list) else [str(number) for number in range(classes)]
    table = pd.DataFrame({"domain": np.repeat(list(counts), list(counts.values()))})
    table = table.assign(label=classes[0], group="", part="", content="", path="")
    return Catalog(config["name"], list(counts), classes, table, table[:0], present=False)
