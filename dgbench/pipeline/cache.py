"""Images decoded once, into entries of a fixed size.

An entry has the image as evaluation sees it (plain) and a larger copy to crop from (canvas), each with a checksum.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import BinaryIO, Protocol

import numpy as np
from PIL import Image
from xxhash import xxh3_64_digest

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.images import RESIZINGS, as_shown, decode, decoding, in_threads, resized
from dgbench.errors import require
from dgbench.files import human_size
from dgbench.hashing import digest_bytes
from dgbench.progress import bar, count, say
from dgbench.shelf import Shelf, User

VERSION = 2
CHECKSUM = 8  # bytes
Entry = dict[str, np.ndarray]


class Images(Hashable, Protocol):
    shapes: np.ndarray  # [image, 2]: the height and width of each original
    side: int  # of a canvas

    def read(self, field: str, rows: np.ndarray) -> np.ndarray: ...


def canvas_side(size: int) -> int:
    """Crops keep 70% of the area or more, so at 8/7 of the size they hold about as many pixels as the output."""
    return size * 8 // 7


def entry_bytes(size: int) -> int:
    return 3 * size**2 + 3 * canvas_side(size) ** 2 + 2 * CHECKSUM


def _entry(image: Image.Image, size: int, side: int, resize: str) -> Entry:
    height, width = min(image.height, side), min(image.width, side)  # what fits is stored as it is
    canvas = np.zeros((side, side, 3), np.uint8)
    canvas[:height, :width] = resized(image, height, width)
    return {"plain": RESIZINGS[resize].apply(image, size), "canvas": canvas}


def _shapes(catalog: Catalog) -> np.ndarray:
    return catalog.table[["height", "width"]].to_numpy(np.int64)


def _decoded(catalog: Catalog, size: int, resize: str, rows: Sequence[int]) -> Iterator[Entry]:
    paths, contents = (catalog.table[column].iloc[rows].tolist() for column in ("path", "content"))

    def entry(file: tuple[str, str, int]) -> Entry:
        path, content, bits = file
        data = Path(path).read_bytes()
        require(digest_bytes(data) == content, f"{path} changed while dgbench was reading it; run the command again")
        return _entry(decode(data, bits), size, canvas_side(size), resize)

    with decoding(truncated=True):
        yield from in_threads(entry, list(zip(paths, contents, map(catalog.depth, rows), strict=True)))


class ImageArray:
    def __init__(self, entries: Sequence[Entry], shapes: np.ndarray) -> None:
        self.fields, self.shapes = {name: np.stack([entry[name] for entry in entries]) for name in entries[0]}, shapes
        self.side = self.fields["canvas"].shape[1]

    def read(self, field: str, rows: np.ndarray) -> np.ndarray:
        return self.fields[field].take(rows, axis=0)


class ImageFile:
    """Uses plain reads; a memory map would count every page that it touched as ours."""

    def __init__(self, catalog: Catalog, size: int, resize: str, shelf: Shelf) -> None:
        self.catalog, self.size, self.shelf, self.shapes = catalog, size, shelf, _shapes(catalog)
        self.resize, self.side, self.mended, self.mending = resize, canvas_side(size), False, Lock()
        self.places = shelf.filled(catalog.keys, User(catalog.name, catalog.place), entry_bytes(size), self._build)

    def _build(self, file: BinaryIO, rows: np.ndarray) -> None:
        size = human_size(len(rows) * entry_bytes(self.size))
        say(f"Caching {count(len(rows), 'image')} of {self.catalog.name}: {size} in {self.shelf.folder}")
        entries = _decoded(self.catalog, self.size, self.resize, rows.tolist())
        for position, entry in enumerate(bar(entries, "caching images", total=len(rows))):
            self._write(file, position, entry)

    def _write(self, file: BinaryIO, position: int, entry: Entry) -> None:
        file.seek(position * entry_bytes(self.size))
        for pixels in entry.values():
            file.write(pixels.data)
            file.write(xxh3_64_digest(pixels.data, position))

    def read(self, field: str, rows: np.ndarray) -> np.ndarray:
        side, offset = (self.size, 0) if field == "plain" else (self.side, 3 * self.size**2 + CHECKSUM)
        result = np.empty((len(rows), side, side, 3), np.uint8)
        packs, positions = self.places.pack[rows], self.places.position[rows].tolist()
        for pack in np.unique(packs):
            with self.places.packs[pack].open("rb", buffering=0) as file:
                for number in np.flatnonzero(packs == pack):
                    file.seek(positions[number] * entry_bytes(self.size) + offset)
                    file.readinto(pixels := result[number].data)
                    if file.read(CHECKSUM) != xxh3_64_digest(pixels, positions[number]):
                        result[number] = self._mend(int(rows[number]))[field]
        return result

    def _mend(self, row: int) -> Entry:
        """Processes need no lock for this: every writer writes the same bytes, and every reader checks them."""
        path = self.places.packs[self.places.pack[row]]
        with self.mending, path.open("r+b") as file:
            if not self.mended:
                say(f"warning: {path} is damaged; its images are decoded again")
            self.mended, (entry,) = True, _decoded(self.catalog, self.size, self.resize, [row])
            self._write(file, int(self.places.position[row]), entry)
        return entry


def image_shelf(size: int, cache_dir: Path, resize: str) -> Shelf:
    return Shelf(cache_dir / "images" / f"{size}-{resize}-{VERSION}", ".bin", f"images at {size} pixels, {resize}")


def open_images(catalog: Catalog, size: int, cache_dir: Path | None, resize: str = "squash") -> Images:
    """In memory if the images came as arrays, or there is no `cache_dir`."""
    shapes = _shapes(catalog)
    if "image" in catalog.table:
        side = min(int(shapes.max()), canvas_side(size))
        return ImageArray(
            [_entry(as_shown(Image.fromarray(image)), size, side, resize) for image in catalog.table.image], shapes
        )
    if cache_dir is None:
        return ImageArray(list(_decoded(catalog, size, resize, range(len(shapes)))), shapes)
    return ImageFile(catalog, size, resize, image_shelf(size, cache_dir, resize))


@lru_cache(maxsize=1)  # consecutive runs share it
def images_of(dataset: Dataset, resize: str = "squash") -> Images:
    return open_images(dataset.catalog, dataset.config.image_size, dataset.cache_dir, resize)
