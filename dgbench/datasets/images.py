"""Decoding an image file into the picture that a viewer shows."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from dgbench.errors import require
from dgbench.machine import ahead, cores

MAX_MEGAPIXELS = 80
# Pillow only recognises these, or hands them to another program.
NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".avif"}  # pictures for certain, so they are refused if they cannot be read


@cache
def formats() -> tuple[str, ...]:
    Image.preinit()  # the usual formats are then tried first
    Image.init()
    return tuple(name for name in Image.OPEN if name not in NOT_DECODED)


@cache
def suffixes() -> tuple[str, ...]:
    known = {suffix for suffix, name in Image.registered_extensions().items() if name in formats()}
    return tuple(known | UNSUPPORTED_SUFFIXES)


def is_image(path: str) -> bool:
    """By its suffix, or failing that by its first bytes."""
    if path.lower().endswith(suffixes()):
        return True
    try:
        with Image.open(path, formats=formats()):
            return True
    except Exception:  # Pillow's decoders raise many kinds
        return False


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Read the header alone, and refuse an image too large to decode."""
    limit = f"larger than the limit of {MAX_MEGAPIXELS} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=formats())
    except Image.DecompressionBombError as error:
        raise ValueError(limit) from error
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise ValueError(limit)
    return image


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Whether a freshly opened file stores whole numbers of more than 8 bits."""
    layout = str(image.tile[0][3]) if image.tile and image.format in ("PNG", "TIFF") else ""
    return image.mode.startswith("I") or bool(re.search(r"(RGB[AX]?|LA);16", layout))


def deep_values(data: bytes) -> np.ndarray:
    """The upright gray or RGB values of such a file, as stored."""
    image, again = open_image(data), open_image(data)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        return np.asarray(image)
    values = np.asarray(image)[..., :3].astype(np.int32) << 8
    if "RGB" in str(again.tile[0][3]):
        # Pillow keeps each value's high byte. Told the other byte order, it keeps the low one.
        again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
        ImageOps.exif_transpose(again, in_place=True)
        values |= np.asarray(again)[..., :3]
    return values


def _other_byte_order(layout: tuple | str | None) -> tuple | str:
    if isinstance(layout, tuple):
        return _other_byte_order(layout[0]), *layout[1:]
    assert layout is not None
    return layout[:-1] + {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}[layout[-1]]


def zero_is_white(image: Image.Image) -> bool:
    """Whether Pillow leaves it to us to invert a TIFF, as it does past 8 bits."""
    beyond_pillow = image.format == "TIFF" and (image.mode.startswith("I") or image.mode == "F")
    return beyond_pillow and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0


def decode(data: bytes, bits: int = 16) -> Image.Image:
    """The picture in a file. If it stores more than 8 bits, that many are in use."""
    return decode_opened(open_image(data), data, bits)


def decode_opened(opened: ImageFile.ImageFile, data: bytes, bits: int) -> Image.Image:
    image: Image.Image = opened
    inverted = zero_is_white(opened)
    if bits < 16 and is_deep(opened):
        image = Image.fromarray((deep_values(data) >> (bits - 8)).clip(0, 255).astype(np.uint8))
        if opened.mode == "RGBA":
            ImageOps.exif_transpose(opened, in_place=True)
            image.putalpha(opened.getchannel("A"))
    return ImageOps.invert(as_shown(image)) if inverted else as_shown(image)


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


def is_long(shapes: np.ndarray) -> np.ndarray:
    """For each height and width, whether the frame lies beyond 4:3, the most that a crop's aspect may be."""
    return 3 * shapes.max(1) > 4 * shapes.min(1)


def resized(image: Image.Image, height: int, width: int) -> np.ndarray:
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def _squashed(image: Image.Image, size: int) -> np.ndarray:
    return resized(image, size, size)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def _center_cropped(image: Image.Image, size: int) -> np.ndarray:
    """With torchvision's rounding. A thin strip is shortened first, since enlarged whole it could fill the memory."""
    short = min(image.size)
    image = _centre(image, min(image.width, 20 * short), min(image.height, 20 * short))
    scaled = image.resize((size * image.width // short, size * image.height // short), Image.Resampling.BICUBIC)
    return np.asarray(_centre(scaled, size, size))


class Resizing(NamedTuple):
    apply: Callable[[Image.Image, int], np.ndarray]
    text: str


RESIZINGS = {
    "squash": Resizing(_squashed, "resized to {size} x {size} (bilinear)"),
    "center_crop": Resizing(_center_cropped, "the short side resized to {size} (bicubic), the central square cut out"),
}


@contextmanager
def decoding(truncated: bool) -> Iterator[None]:
    """Pillow's switch for files that end early is global, so it is set around a whole pool of threads."""
    before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, truncated
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = before


def in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """An ordered parallel map that holds few results at a time."""
    formats()  # Pillow loads its plugins once, before the threads need them
    workers = min(cores(), 16)
    size = max(1, min(16, len(items) // (4 * workers)))  # handing over single images would cost a tenth of their time
    pieces = (items[start : start + size] for start in range(0, len(items), size))
    return chain.from_iterable(ahead(lambda piece: list(map(function, piece)), pieces, workers))
