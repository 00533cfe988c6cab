"""Images decoded once, into one file of fixed-size entries.

An entry has the image as evaluation sees it, a larger copy to crop from, and the shape of the original.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from dgbench.datasets.catalog import Catalog
from dgbench.datasets.images import as_shown, decoding, in_threads, open_image, resized
from dgbench.errors import require
from dgbench.files import build_once, human_size
from dgbench.hashing import digest, digest_bytes
from dgbench.progress import bar, say

VERSION = 1


def entry_type(size: int, side: int | None = None) -> np.dtype:
    # Crops keep 70% of the area or more, so at 8/7 of the size they hold about as many pixels as the output.
    side = side or size * 8 // 7
    return np.dtype(
        [("shape", np.int32, 2), ("plain", np.uint8, (size, size, 3)), ("canvas", np.uint8, (side, side, 3))]
    )


def _fill(entry: np.ndarray, image: Image.Image) -> None:
    size, side = len(entry["plain"]), len(entry["canvas"])
    height, width = min(image.height, side), min(image.width, side)  # what fits is stored as it is
    entry["shape"] = image.height, image.width
    entry["plain"] = resized(image, size, size)
    entry["canvas"][:height, :width] = resized(image, height, width)


class ImageFile:
    """Reads fields of entries with plain reads; a memory map would count every page it touched as ours."""

    def __init__(self, path: Path, dtype: np.dtype) -> None:
        self.path, self.dtype = path, dtype

    def read(self, field: str, rows: np.ndarray) -> np.ndarray:
        assert self.dtype.fields is not None
        kind, offset = self.dtype.fields[field][:2]
        result = np.empty(len(rows), kind)
        with self.path.open("rb", buffering=0) as file:
            for row, into in zip(rows.tolist(), result, strict=True):
                file.seek(row * self.dtype.itemsize + offset)
                size = file.readinto(into)
                require(size == into.nbytes, f"{self.path} is cut short; delete it, and it will be built again")
        return result


class ImageArray:
    def __init__(self, entries: np.ndarray) -> None:
        self.fields = {name: np.ascontiguousarray(entries[name]) for name in entries.dtype.names or ()}

    def read(self, field: str, rows: np.ndarray) -> np.ndarray:
        return self.fields[field].take(rows, axis=0)


def cache_path(catalog: Catalog, size: int, cache_dir: Path) -> Path:
    return cache_dir / "images" / f"{digest([VERSION, size, catalog.table.content.tolist()])}.bin"


def open_images(catalog: Catalog, size: int, cache_dir: Path | None) -> ImageFile | ImageArray:
    """In memory if the images came as arrays, or there is no `cache_dir`."""
    table = catalog.table
    if "image" in table:
        largest = max(max(image.shape[:2]) for image in table.image)
        entries = np.zeros(len(table), entry_type(size, min(largest, size * 8 // 7)))
        for row, image in enumerate(table.image):
            _fill(entries[row, ...], as_shown(Image.fromarray(image)))
        return ImageArray(entries)

    dtype = entry_type(size)

    def decode(file: tuple[str, str]) -> np.ndarray:
        data = Path(file[0]).read_bytes()
        require(digest_bytes(data) == file[1], f"{file[0]} changed while dgbench was reading it; run the command again")
        entry = np.zeros((), dtype)
        _fill(entry, as_shown(open_image(data)))
        return entry

    def decode_all() -> Iterator[np.ndarray]:
        with decoding(truncated=True):
            files = list(zip(table.path, table.content, strict=True))
            yield from bar(in_threads(decode, files), "caching images", total=len(files))

    if cache_dir is None:
        return ImageArray(np.stack(list(decode_all())))
    path, total = cache_path(catalog, size, cache_dir), len(table) * dtype.itemsize

    def write(file: BinaryIO) -> None:
        say(f"Caching {len(table):,} images of {catalog.name}: {human_size(total)} in {path.parent}")
        for entry in decode_all():
            file.write(entry.data)

    build_once(path, total, write)
    return ImageFile(path, dtype)
