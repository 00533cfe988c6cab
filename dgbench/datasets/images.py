"""Decoding an image file into the picture that a viewer shows."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from PIL import Image, ImageFile, ImageOps

from dgbench.errors import require

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
)
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
MAX_MEGAPIXELS = 80

Item = TypeVar("Item")
Result = TypeVar("Result")


def open_image(data: bytes) -> Image.Image:
    """Read the header alone, and refuse an image too large to decode."""
    limit = f"larger than the limit of {MAX_MEGAPIXELS} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError as error:
        raise ValueError(limit) from error
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise ValueError(limit)
    return image


def as_shown(image: Image.Image) -> Image.Image:
    """RGB, upright, with transparency on white."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        values = np.asarray(image)
        white = 1 if image.mode == "F" else 65535
        require(
            values.min() >= 0 and values.max() <= white, f"its values lie outside 0 to {white}; convert it to 8 bits"
        )
        image = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def resized(image: Image.Image, height: int, width: int) -> np.ndarray:
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


@contextmanager
def decoding(truncated: bool) -> Iterator[None]:
    """Pillow's switch for files that end early is global, so it is set around a whole pool of threads."""
    before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, truncated
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = before


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """An ordered parallel map that holds few results at a time."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, len(items), 256):
            yield from pool.map(function, items[start : start + 256])
