"""ColoredMNIST and RotatedMNIST, from the four IDX files of MNIST (LeCun, Cortes and Burges)."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from dgbench.errors import require
from dgbench.hashing import digest_bytes

SIDE = 28


def _read(folder: str, name: str) -> bytes:
    plain, packed = Path(folder, name), Path(folder, f"{name}.gz")
    require(plain.is_file() or packed.is_file(), f"{folder} lacks MNIST's file {name}")
    return plain.read_bytes() if plain.is_file() else gzip.decompress(packed.read_bytes())


def _digits(folder: str, digest: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The training set, then the test set."""
    images = b"".join(_read(folder, f"{part}-images-idx3-ubyte")[16:] for part in ("train", "t10k"))
    values = b"".join(_read(folder, f"{part}-labels-idx1-ubyte")[8:] for part in ("train", "t10k"))
    require(digest in (None, digest_bytes(images + values)), f"the files in {folder} are damaged, or are not MNIST")
    return np.frombuffer(images, np.uint8).reshape(-1, SIDE, SIDE), np.frombuffer(values, np.uint8)


def _dealt(digits: int, domains: int) -> list[np.ndarray]:
    order = np.random.RandomState(0).permutation(digits)
    return [order[number::domains] for number in range(domains)]


def rotated(path: str, digest: str | None, angles: list[int]) -> pd.DataFrame:
    images, values = _digits(path, digest)
    rows = [
        (np.asarray(Image.fromarray(images[n]).rotate(angle, Image.Resampling.BILINEAR)), f"rot{angle}", values[n])
        for angle, share in zip(angles, _dealt(len(values), len(angles)), strict=True)
        for n in share
    ]
    return pd.DataFrame(rows, columns=["image", "domain", "label"])


def colored(
    path: str, digest: str | None, color_noise: dict[str, float], label_noise: float, as_in_irm: bool
) -> pd.DataFrame:
    """`as_in_irm` halves the resolution, and deals 25,000, 25,000 and 10,000. MNIST's test set then validates."""
    images, values = _digits(path, digest)
    shares, splits = _dealt(len(values), len(color_noise)), np.full(len(values), "", object)
    if as_in_irm:
        require(len(color_noise) == 3, "the IRM paper's data has three domains")
        # MNIST alternates between two groups of writers, so without a shuffle a network could tell the sources apart.
        training, validation = _dealt(50_000, 2), _dealt(10_000, 2)
        shares = [*(np.r_[a, 60_000 + b] for a, b in zip(training, validation, strict=True)), np.arange(50_000, 60_000)]
        images, splits[:50_000], splits[60_000:] = images[:, ::2, ::2], "train", "val"
    random, tables = np.random.RandomState(1), []
    for (domain, noise), share in zip(color_noise.items(), shares, strict=True):
        label = (values[share] < 5) ^ (random.rand(len(share)) < label_noise)
        channel = label ^ (random.rand(len(share)) < noise)
        pixels = images[share][..., None] * (np.arange(3) == channel[:, None, None, None])
        columns = {"image": list(pixels), "label": np.where(label, "low", "high"), "split": splits[share]}
        tables.append(pd.DataFrame(columns).assign(domain=domain))
    return pd.concat(tables)
