"""What each image file holds: its digests, shape and damage. Remembered until the file changes."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd
from PIL import UnidentifiedImageError
from xxhash import xxh3_128_hexdigest

from dgbench.datasets.images import decode_opened, decoding, deep_values, in_threads, is_deep, open_image, zero_is_white
from dgbench.files import write_bytes
from dgbench.hashing import digest, digest_bytes
from dgbench.progress import bar

VERSION = 2


class Facts(NamedTuple):
    content: str = ""  # the digest of its bytes
    picture: str = ""  # and of its decoded pixels
    mode: str = ""
    height: int = 0
    width: int = 0
    fault: str = ""  # why the file cannot be used
    truncated: bool = False
    inverted: bool = False
    # For a file of more than 8 bits: its lowest value, the highest but for a few pixels, and the highest.
    deep: bool = False
    low: int = 0
    bright: int = 0
    peak: int = 0


def _inspect(path: str, bits: int) -> Facts:
    try:
        data = Path(path).read_bytes()
        if not data:
            return Facts(fault="empty file")
        opened = open_image(data)
        mode, deep, inverted = opened.mode, is_deep(opened), zero_is_white(opened)
        image = decode_opened(opened, data, bits)
        picture = f"{xxh3_128_hexdigest(image.tobytes())}-{image.width}"
        facts = Facts(digest_bytes(data), picture, mode, image.height, image.width, inverted=inverted)
        if not deep:
            return facts
        low, bright, peak = map(int, np.percentile(deep_values(data), [0, 99.5, 100], method="nearest"))
        return facts._replace(deep=True, low=low, bright=bright, peak=peak)
    except UnidentifiedImageError:
        return Facts(fault="not an image in a format that dgbench reads")
    except Exception as error:  # Pillow's decoders raise many kinds
        return Facts(fault=getattr(error, "strerror", None) or str(error))


def inspect_files(paths: list[str], bits: int = 16) -> list[Facts]:
    with decoding(truncated=False):
        facts = list(bar(in_threads(partial(_inspect, bits=bits), paths), "checking images", total=len(paths)))
    with decoding(truncated=True):
        for index, found in enumerate(facts):
            if "truncated" in found.fault.lower() and not (again := _inspect(paths[index], bits)).fault:
                facts[index] = again._replace(truncated=True)
    return facts


def _stamp(path: str) -> list[int]:
    # The change time gives away an edit that kept the size and the modification time.
    with suppress(OSError):
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return []


def survey(paths: list[str], place: str, cache_dir: Path, bits: int = 16) -> pd.DataFrame:
    """A row of `Facts` per path."""
    memo = cache_dir / "surveys" / f"{digest([place, VERSION, bits])}.json"
    try:
        known = orjson.loads(memo.read_bytes())
    except (FileNotFoundError, orjson.JSONDecodeError):
        known = {}
    stamps = {path: _stamp(path) for path in paths}
    facts = {path: Facts(*known[path][1]) for path, stamp in stamps.items() if known.get(path, [None])[0] == stamp}
    if stale := [path for path in stamps if path not in facts]:
        facts |= zip(stale, inspect_files(stale, bits), strict=True)
        sound = {path: [stamps[path], list(found)] for path, found in facts.items() if not found.fault}
        write_bytes(memo, orjson.dumps(sound))
    return pd.DataFrame([facts[path] for path in paths], columns=Facts._fields)
