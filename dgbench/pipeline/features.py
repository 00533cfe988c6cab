"""A frozen backbone's features, computed once per domain and view and shared by all runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgbench.backbones.wrapper import Backbone
from dgbench.datasets.dataset import Dataset
from dgbench.files import DAMAGED, build_once
from dgbench.hashing import digest, seed_hash
from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import PixelViews, Ready, Views, at_fixed_size, chunks, gathered
from dgbench.progress import bar, say

VERSION = 1
CHUNK = 32  # images through the backbone at once


class Extractor(NamedTuple):
    pixels: PixelViews
    backbone: Backbone
    bf16: bool


class FeatureViews(Views):
    """Stands in for the images. Each has one fixed ordinary view and one fixed strong view."""

    def __init__(
        self,
        dataset: Dataset,
        source: Callable[[], Extractor],
        identity: dict[str, list],
        device: torch.device,
    ) -> None:
        """`source` gives the images and the backbone, which a warm cache never needs; `identity` is per view."""
        self.dataset, self.source, self.identity, self.device = dataset, lru_cache(source), identity, device
        self.tables: dict[str, Tensor] = {}
        self.bf16 = False  # as the features were computed

    def plain(self, rows: np.ndarray) -> Tensor:
        return self._rows("plain", rows)

    def prepared(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Ready:
        return partial(self._rows, view, rows)

    def _rows(self, view: str, rows: np.ndarray) -> Tensor:
        return self._table(view).index_select(0, to_device(rows, self.device))

    def prepare(self, views: Iterable[str]) -> None:
        """Compute now what training will ask for, so that the run's time and random draws do not include it."""
        for view in views:
            self._table(view)

    def path(self, view: str) -> Path:
        view = "plain" if self.identity[view] == self.identity["plain"] else view  # nothing augments it
        catalog = self.dataset.catalog
        images = [catalog.table.domain.tolist(), catalog.table.content.tolist(), *catalog.bits.items()]
        key = digest([VERSION, view, self.identity[view], *images])
        return self.dataset.cache_dir / "features" / f"{key}.npz"

    def _table(self, view: str) -> Tensor:
        if view not in self.tables:
            try:
                self._load(view)
            except DAMAGED:
                say(f"warning: {self.path(view)} is damaged; its features are computed again")
                self.path(view).unlink(missing_ok=True)
                self._load(view)
        return self.tables[view]

    def _load(self, view: str) -> None:
        path, size = self.path(view), len(self.dataset.catalog.table) * 2048 * 4
        build_once(path, size, lambda file: self._write(view, file))
        with path.open("rb") as file, np.load(file) as stored:
            self.bf16 = bool(stored["bf16"])
            self.tables[view] = torch.from_numpy(stored["features"]).to(self.device)

    def _write(self, view: str, file: BinaryIO) -> None:
        features = gathered(self._computed(view), len(self.dataset.catalog.table))
        np.savez(file, features=features.numpy(), bf16=self.source().bf16)

    def _computed(self, view: str) -> Iterator[Tensor]:
        pixels, backbone, _ = self.source()
        with bar(None, f"features of the {view} view", total=len(self.dataset.catalog.table)) as progress:
            for domain, rows in self.dataset.catalog.rows.items():
                # Seeded by domain and in fixed chunks, so a view depends on no other domain and on no device.
                random = np.random.default_rng(seed_hash(domain, view))
                for part in chunks(rows, CHUNK):
                    x = pixels.plain(part) if view == "plain" else pixels.augmented(view, part, random)
                    yield at_fixed_size(backbone, x, CHUNK).cpu()
                    progress.update(len(part))
