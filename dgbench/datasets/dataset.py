"""A dataset opened for training: its checked catalog, splits and images."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dgbench.datasets import findings
from dgbench.datasets.catalog import Catalog, find_path, open_catalog
from dgbench.datasets.splits import Split, official_split, random_split
from dgbench.errors import require
from dgbench.pipeline.cache import ImageArray, ImageFile, open_images
from dgbench.places import cache_dir, data_dir
from dgbench.run import Run


class Dataset:
    def __init__(self, request: dict[str, Any], catalog: Catalog | None = None) -> None:
        self.config, self.data_dir, self.cache_dir = request["dataset"], data_dir(request), cache_dir(request)
        if catalog is None:
            catalog = open_catalog(self.config, self.data_dir, self.cache_dir)
            faults = findings.faults(catalog, self.config)
            require(not faults, "\n".join(faults))
        self.catalog = catalog.thinned(self.config["every"])
        self._splits: dict[int | None, Split] = {}

    @cached_property
    def images(self) -> ImageFile | ImageArray:
        return open_images(self.catalog, self.config["image_size"], self.cache_dir)

    def split(self, kind: str, seed: int) -> Split:
        key = seed if kind == "random" else None
        if key not in self._splits:
            official = kind == "official"
            self._splits[key] = (
                official_split(self.catalog, self._lists()) if official else random_split(self.catalog, seed)
            )
        return self._splits[key]

    def _lists(self) -> Path | None:
        if self.config["lists"]:
            return Path(self.config["lists"]).expanduser()
        path = find_path(self.config, self.data_dir)
        places = [path.parent / "splits", self.data_dir / f"{self.config['name']}_splits"] if path else []
        return next((place for place in places if place.is_dir()), None)

    def scored_parts(self, run: Run) -> Split:
        """What each evaluation scores. No rule reads the sources' training parts."""
        split = self.split(run["split"], run.seed)
        parts = {(name, "out"): split[name, "out"] for name in run.sources}
        for name in run.targets:
            if run["whole_target"]:
                parts[name, "in"] = self.catalog.rows[name]
            else:
                parts |= {(name, part): split[name, part] for part in ("in", "out") if len(split[name, part])}
        return parts

    def training_parts(self, run: Run) -> list[np.ndarray]:
        split = self.split(run["split"], run.seed)
        return [split[name, "in"] for name in run.sources]


_last: dict[tuple[str, str], Dataset] = {}


def remember(dataset: Dataset) -> Dataset:
    _last.clear()
    _last[dataset.catalog.digest, str([dataset.config, dataset.cache_dir])] = dataset
    return dataset


def dataset_of(run: Run) -> Dataset:
    """The run's data. Consecutive runs share one opening of it."""
    key = run["dataset.digest"], str([run.request["dataset"], cache_dir(run.request)])
    dataset = _last.get(key) or remember(Dataset(run.request))
    require(
        dataset.catalog.digest == run["dataset.digest"],
        f"the files of {run['dataset']} have changed since this run was planned",
    )
    return dataset
