"""A frozen backbone's features, computed once per image and view and shared by all runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgbench.backbones.wrapper import Backbone
from dgbench.datasets.dataset import Dataset
from dgbench.files import DAMAGED
from dgbench.hashing import digest, seed_hash
from dgbench.pipeline.parameters import Parameters
from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import PixelViews, Ready, Views, at_fixed_size, chunks, gathered
from dgbench.progress import bar, count, say
from dgbench.run import VIEWS
from dgbench.shelf import Shelf, User

VERSION = 1
CHUNK = 32  # images through the backbone at once
WIDEST = 2048 * 4  # bytes of a usual image's features


class Extractor(NamedTuple):
    pixels: PixelViews
    backbone: Backbone
    bf16: bool


class Table(NamedTuple):
    features: Tensor
    bf16: bool  # as they were computed


@lru_cache(maxsize=1 + len(VIEWS))  # consecutive runs share these
def _slot(dataset: Dataset, folder: Path, device: torch.device) -> list[Table]:
    return []


class FeatureViews(Views):
    """Stands in for the images. Each has one fixed ordinary view and one fixed strong view.

    With `by_image`, those are drawn from the image's content, so they stay as the data grows. Else from its domain.
    """

    def __init__(
        self,
        dataset: Dataset,
        source: Callable[[], Extractor],
        identity: dict[str, list],
        device: torch.device,
        by_image: bool,
    ) -> None:
        """`source` gives the images and the backbone, which a warm cache never needs; `identity` is per view."""
        self.dataset, self.source, self.identity, self.device = dataset, lru_cache(source), identity, device
        self.by_image, self.catalog = by_image, dataset.catalog
        self.tables: dict[str, Table] = {}

    @property
    def bf16(self) -> bool:
        return self._table("plain").bf16

    def plain(self, rows: np.ndarray) -> Tensor:
        return self._rows("plain", rows)

    def prepared(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Ready:
        return partial(self._rows, view, rows)

    def _rows(self, view: str, rows: np.ndarray) -> Tensor:
        return self._table(view).features.index_select(0, to_device(rows, self.device))

    def prepare(self, views: Iterable[str]) -> None:
        """Compute now what training will ask for, so that the run's time and random draws do not include it."""
        for view in views:
            self._table(view)

    def _really(self, view: str) -> str:
        return "plain" if self.identity[view] == self.identity["plain"] else view  # nothing augments it

    def shelf(self, view: str) -> Shelf:
        view = self._really(view)
        name = digest([VERSION, view, self.identity[view], view == "plain" or self.by_image])
        title = f"features of {self.identity[view][0].get('model', 'a backbone')}, {view} view"
        return Shelf(self.dataset.cache_dir / "features" / name, ".npz", title)

    def keys(self, view: str) -> list[str]:
        if self._really(view) == "plain" or self.by_image:
            return self.catalog.keys
        whole = digest([self.catalog.table.domain.tolist(), self.catalog.keys])
        return [f"{whole}-{row}" for row in range(len(self.catalog.table))]

    def _table(self, view: str) -> Table:
        if view not in self.tables:
            if not (slot := _slot(self.dataset, self.shelf(view).folder, self.device)):
                slot.append(self._load(self._really(view)))
            self.tables[view] = slot[0]
        return self.tables[view]

    def _load(self, view: str) -> Table:
        user = User(self.catalog.name, self.catalog.place)
        places = self.shelf(view).filled(self.keys(view), user, WIDEST, partial(self._write, view))
        pieces, bf16 = [], False
        for number, path in enumerate(places.packs):
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    pieces.append(stored["features"][places.position[places.pack == number]])
                    bf16 |= bool(stored["bf16"])
            except DAMAGED:
                say(f"warning: {path} is damaged; its features are computed again")
                path.unlink(missing_ok=True)
                return self._load(view)
        features = np.concatenate(pieces)[places.pack.argsort(kind="stable").argsort()]
        return Table(torch.from_numpy(features).to(self.device), bf16)

    def _write(self, view: str, file: BinaryIO, rows: np.ndarray) -> None:
        say(f"Computing features of {count(len(rows), 'image')} in the {view} view")
        backbone, total = self.source().backbone, len(rows)
        with bar(None, "features", total=total) as progress:

            def computed() -> Iterator[Tensor]:
                for x in self._inputs(view, rows):
                    yield at_fixed_size(backbone, x, CHUNK).cpu()
                    progress.update(len(x))

            np.savez(file, features=gathered(computed(), total).numpy(), bf16=self.source().bf16)

    def _inputs(self, view: str, rows: np.ndarray) -> Iterator[Tensor]:
        """No view depends on another domain, or on the device."""
        pixels = self.source().pixels
        if view == "plain":
            yield from pixels.plain_batches(chunks(rows, CHUNK))
        elif self.by_image:
            for part in chunks(rows, CHUNK):
                yield pixels.with_parameters(view, part, self._drawn_by_image(view, part))()
        else:  # then `rows` are all of them
            for domain, whole in self.catalog.rows.items():
                random = np.random.default_rng(seed_hash(domain, view))
                yield from (pixels.augmented(view, part, random) for part in chunks(whole, CHUNK))

    def _drawn_by_image(self, view: str, rows: np.ndarray) -> Parameters:
        pixels, each = self.source().pixels, []
        for row in rows:
            random = np.random.default_rng(seed_hash(self.catalog.keys[row], view))
            each.append(pixels.augmentations[view].draw(pixels.images.shapes[[row]], pixels.size, random))
        return Parameters(*map(np.concatenate, zip(*each, strict=True)))
