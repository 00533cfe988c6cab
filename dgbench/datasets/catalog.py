"""A dataset as one ordered table of examples, whatever it was listed from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dgbench import components
from dgbench.datasets.depth import depths
from dgbench.datasets.names import SPLITS, name_key, unify
from dgbench.datasets.survey import Facts, survey
from dgbench.errors import UserError, require
from dgbench.hashing import digest, digest_bytes
from dgbench.keys import Benchmark, DatasetConfig
from dgbench.run import Component


class MissingData(UserError):
    """A benchmark that is not on this machine."""


@dataclass
class Catalog:
    name: str
    domains: list[str]
    classes: list[str]
    # By domain, class and file name. Columns: domain, label, group, split, the survey's facts, and path or image.
    table: pd.DataFrame
    damaged: pd.DataFrame  # files that are not in the table: path, fault
    bits: dict[str, int] = field(default_factory=dict)  # for the domains that have files of more than 8
    warnings: list[str] = field(default_factory=list)  # from listing it
    left_out: list[str] = field(default_factory=list)  # files that the lister saw and could not use
    place: str | None = None  # of its files
    present: bool = True  # false for a stand-in

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Categorical(self.table.label, self.classes).codes.astype(np.int64)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Each domain's positions in the table."""
        positions = self.table.groupby("domain").indices
        return {domain: positions[domain] for domain in self.domains}

    @cached_property
    def groups(self) -> np.ndarray:
        """A number below len(table) for each example's group. An example without one has a number to itself."""
        codes, names = pd.factorize(self.table.group)
        keys = pd.factorize(np.array([name_key(name) for name in names.tolist()], object))[0][codes]
        return pd.factorize(np.where(self.grouped, keys, -1 - np.arange(len(keys))))[0]

    @cached_property
    def grouped(self) -> np.ndarray:
        return (self.table.group != "").to_numpy()

    @cached_property
    def pictures(self) -> np.ndarray:
        """A number below len(table) for each example's decoded picture."""
        return pd.factorize(self.table.picture)[0]

    @cached_property
    def units(self) -> np.ndarray:
        """Equal for examples that belong together: those of a group, or else the copies of a picture."""
        return np.where(self.grouped, self.groups, len(self.table) + self.pictures)

    @cached_property
    def keys(self) -> list[str]:
        """What decides each example's pixels."""
        files = zip(*(self.table[name].tolist() for name in ("content", "deep", "domain")), strict=True)
        return [f"{content}-{self.bits[domain]}" if deep else content for content, deep, domain in files]

    @cached_property
    def digest(self) -> str:
        return digest([self.classes, *(self.table[name].tolist() for name in ("domain", "label", "group", "content"))])

    @cached_property
    def names(self) -> np.ndarray:
        """Each example's path, or #ROW if it came as an array."""
        return np.array([path or f"#{row}" for row, path in enumerate(self.table.path.tolist())], object)

    def depth(self, row: int) -> int:
        return self.bits.get(self.table.domain.iat[row], 16) if self.bits else 16

    def thinned(self, every: int) -> "Catalog":
        """Every n-th image of each domain and class, under a name that says so."""
        if every == 1:
            return self
        kept = self.table[self.table.groupby(["domain", "label"]).cumcount() % every == 0].reset_index(drop=True)
        return replace(self, name=f"{self.name}_every{every}", table=kept)


def find_path(config: DatasetConfig, data_dir: Path) -> Path | None:
    """Where the data lies; None for data that needs no files."""
    if config.path is not None:
        return Path(config.path).expanduser().absolute()
    if not config.benchmark:
        return None
    places = [data_dir / folder for folder in config.benchmark.folders]
    for place in places:
        if place.is_dir():
            return place.absolute()
    fetch = f"run `dgbench download {config.name}`, or " if config.download else ""
    raise MissingData(f"{config.name} is not at {places[0]}; {fetch}set data_dir or dataset.path to a copy")


def _listed(config: DatasetConfig, path: Path | None) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The examples, with one spelling for each name; and the lister's remarks."""
    lister = Component(config.target, config.options)
    table = components.build(lister, path=path and str(path), image_size=config.image_size)
    require(
        isinstance(table, pd.DataFrame)
        and {"domain", "label"} <= set(table)
        and {"path", "image"} & set(table)
        and len(table),
        f"{config.target} must return a table with the columns domain, label, and path or image",
    )
    remarks, table.attrs = table.attrs, {}
    used = ["domain", "label", "group", "split", "file", "path" if "path" in table else "image"]
    table = pd.DataFrame({name: table[name].reset_index(drop=True) for name in used if name in table})
    for column in ("domain", "label", "group", "split"):
        table[column] = table[column].astype(object).fillna("").astype(str) if column in table else ""
    table["split"] = table.split.str.lower().map(SPLITS).fillna("")

    known = config.benchmark or Benchmark(folders=[], domains={}, classes=[])
    everywhere = pd.Series("the dataset", table.index)
    table["domain"] = unify(table.domain, everywhere, config.rename_domains, known.domains, "dataset.rename_domains")
    classes = known.classes if isinstance(known.classes, list) else []
    table["label"] = unify(table.label, table.domain, config.rename, classes, "dataset.rename")
    return table, remarks


def _with_facts_of_arrays(table: pd.DataFrame, config: DatasetConfig) -> pd.DataFrame:
    require(all(image.dtype == np.uint8 for image in table.image), f"{config.target} must give its images as uint8")
    contents = [digest_bytes(str(image.shape).encode() + image.tobytes()) for image in table.image]
    heights, widths = zip(*(image.shape[:2] for image in table.image), strict=True)
    facts = {"content": contents, "picture": contents, "mode": "RGB", "height": heights, "width": widths}
    return table.assign(**Facts()._asdict() | facts, path="", order=table.index)


def open_catalog(config: DatasetConfig, data_dir: Path, cache_dir: Path) -> Catalog:
    path = find_path(config, data_dir)
    place = str(path or config.target)
    table, remarks = _listed(config, path)
    if "path" in table:
        table["path"] = table.path.astype(str)
        table = table.join(survey(table.path.tolist(), place, cache_dir))
        # As torchvision orders a class folder: by subfolder, then by file name. pandas 2 would cut text at a \0.
        table["order"] = ["\1".join(file.rpartition("/")[::2]) for file in table.get("file", table.path).tolist()]
    else:
        table = _with_facts_of_arrays(table, config)
    damaged, table = table[table.fault != ""], table[table.fault == ""].copy()

    bits = depths(table, config.bits)
    for depth in set(bits.values()) - {16}:  # the first survey could not know how these pictures look
        deep = table.deep & (table.domain.map(bits) == depth)
        table.loc[deep, "picture"] = survey(table.path[deep].tolist(), place, cache_dir, depth).picture.to_numpy()

    present = table.domain.unique().tolist()
    in_order = [
        *(config.benchmark.domains if config.benchmark else ()),
        *(present if "image" in table else sorted(present)),
    ]
    rank = {name: number for number, name in enumerate(dict.fromkeys(in_order))}
    table = table.assign(rank=table.domain.map(rank)).sort_values(["rank", "label", "order"], kind="stable")
    return Catalog(
        name=_name(config, path, table),
        domains=sorted(present, key=rank.__getitem__),
        classes=sorted(table.label.unique().tolist()),
        table=table.reset_index(drop=True),
        damaged=damaged[["path", "fault"]],
        bits=bits,
        place=str(path) if path else None,
        warnings=remarks.get("warnings", []),
        left_out=remarks.get("left_out", []),
    )


def _name(config: DatasetConfig, path: Path | None, table: pd.DataFrame) -> str:
    """A benchmark's other versions have names of their own, so that they are never pooled."""
    if config.name is None and path is not None:
        return path.stem if path.is_file() else path.name
    sizes = (len(table), table.domain.value_counts().to_dict())
    versions = config.benchmark.versions if config.benchmark else {}
    return next((name for name, size in versions.items() if size in sizes), str(config.name))


def stand_in(config: DatasetConfig) -> Catalog:
    """A benchmark's outline from its config, so that a study can be planned before the data is there."""
    assert config.benchmark is not None
    require(config.benchmark.domains, f"a study of {config.name} cannot be planned without its files")
    counts, classes = config.benchmark.domains, config.benchmark.classes
    classes = classes if isinstance(classes, list) else [str(number) for number in range(classes)]
    table = pd.DataFrame({"domain": np.repeat(list(counts), list(counts.values()))})
    table = table.assign(label=classes[0], group="", split="", content="", path="")
    return Catalog(str(config.name), list(counts), classes, table, table[:0], present=False)
