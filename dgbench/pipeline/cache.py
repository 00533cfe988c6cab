"""Images decoded once, into one file of fixed-size entries.

An entry has the image as evaluation sees it (plain) and a larger copy to crop from (canvas), each with a checksum.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from PIL import Image
from xxhash import xxh3_64_digest

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.images import RESIZINGS, as_shown, decode, decoding, in_threads, resized
from dgbench.errors import require
from dgbench.files import build_once, human_size
from dgbench.hashing import digest, digest_bytes
from dgbench.progress import bar, say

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

    def __init__(self, catalog: Catalog, size: int, resize: str, path: Path) -> None:
        self.catalog, self.size, self.path, self.shapes = catalog, size, path, _shapes(catalog)
        self.resize, self.side, self.mended = resize, canvas_side(size), False
        build_once(path, len(self.shapes) * entry_bytes(size), self._build)

    def _build(self, file: BinaryIO) -> None:
        total = len(self.shapes)
        size = human_size(total * entry_bytes(self.size))
        say(f"Caching {total:,} images of {self.catalog.name}: {size} in {self.path.parent}")
        self._write(
            file,
            bar(enumerate(_decoded(self.catalog, self.size, self.resize, range(total))), "caching images", total=total),
        )

    def _write(self, file: BinaryIO, entries: Iterator[tuple[int, Entry]]) -> None:
        for row, entry in entries:
            file.seek(row * entry_bytes(self.size))
            for pixels in entry.values():
                file.write(pixels.data)
                file.write(xxh3_64_digest(pixels.data, row))

    def read(self, field: str, rows: np.ndarray) -> np.ndarray:
        side, offset = (self.size, 0) if field == "plain" else (canvas_side(self.size), 3 * self.size**2 + CHECKSUM)
        result, damaged = np.empty((len(rows), side, side, 3), np.uint8), []
        with self.path.open("rb", buffering=0) as file:
            for position, (row, pixels) in enumerate(zip(rows.tolist(), result, strict=True)):
                file.seek(row * entry_bytes(self.size) + offset)
                file.readinto(pixels.data)
                if file.read(CHECKSUM) != xxh3_64_digest(pixels.data, row):
                    damaged.append(position)
        if damaged:
            result[damaged] = [entry[field] for entry in self._mend(rows[damaged].tolist())]
        return result

    def _mend(self, rows: list[int]) -> list[Entry]:
        """This needs no lock: every writer writes the same bytes, and every reader checks them."""
        if not self.mended:
            say(f"warning: {self.path} is damaged; its images are decoded again")
        self.mended, entries = True, list(_decoded(self.catalog, self.size, self.resize, rows))
        with self.path.open("r+b") as file:
            self._write(file, zip(rows, entries, strict=True))
        return entries


def cache_path(catalog: Catalog, size: int, cache_dir: Path, resize: str) -> Path:
    name = digest([VERSION, size, catalog.table.content.tolist(), catalog.bits])
    return cache_dir / "images" / (f"{name}.bin" if resize == "squash" else f"{name}-{resize}.bin")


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
    return ImageFile(catalog, size, resize, cache_path(catalog, size, cache_dir, resize))


@lru_cache(maxsize=1)  # consecutive runs share it
def images_of(dataset: Dataset, resize: str = "squash") -> Images:
    return open_images(dataset.catalog, dataset.config.image_size, dataset.cache_dir, resize)
