"""Two datasets made from the handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, UCI, 1998)."""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits


def _deal(domains: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each domain, its own digits: their numbers, 8 x 8 pixels and values."""
    digits = load_digits()
    pixels = (digits.images * (255 / 16)).round().astype(np.uint8)
    order = np.random.RandomState(0).permutation(len(pixels))
    return [(share, pixels[share], digits.target[share]) for share in np.array_split(order, domains)]


def rotated(angles: list[int], image_size: int) -> pd.DataFrame:
    rows = []
    for angle, (_, pixels, values) in zip(angles, _deal(len(angles)), strict=True):
        for digit, value in zip(pixels, values, strict=True):
            image = Image.fromarray(digit).resize((image_size, image_size), Image.Resampling.BILINEAR)
            image = image.rotate(angle, Image.Resampling.BILINEAR).convert("RGB")
            rows.append((np.asarray(image), f"rot{angle}", str(value)))
    return pd.DataFrame(rows, columns=["image", "domain", "label"])


def colored(color_noise: dict[str, float], label_noise: float, examples: int) -> pd.DataFrame:
    """Red or green digits, labelled "5 or more". Each example draws both flips afresh, so neither can be memorised."""
    random = np.random.RandomState(0)
    tables = []
    for (domain, noise), (numbers, pixels, values) in zip(color_noise.items(), _deal(len(color_noise)), strict=True):
        digit = np.arange(examples) % len(numbers)
        label = (values[digit] >= 5) ^ (random.rand(examples) < label_noise)
        color = label ^ (random.rand(examples) < noise)
        images = np.zeros((examples, 8, 8, 3), np.uint8)
        images[np.arange(examples), :, :, color.astype(int)] = pixels[digit]
        labels = np.where(label, "high", "low")
        # The group keeps all examples of one digit on one side of the split.
        tables.append(pd.DataFrame({"image": list(images), "domain": domain, "label": labels, "group": numbers[digit]}))
    return pd.concat(tables, ignore_index=True)
