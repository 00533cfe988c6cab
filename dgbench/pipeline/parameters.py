"""Drawing augmentation parameters, one set per image, from the distributions that torchvision uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgbench.datasets.images import is_long
from dgbench.errors import require

ASPECT = (3 / 4, 4 / 3)


class Parameters(NamedTuple):
    box: np.ndarray  # top, left, height, width, in the original's pixels
    flip: np.ndarray
    jitter: np.ndarray  # factors of brightness, contrast and saturation, and the shift of hue
    order: np.ndarray  # of those four
    gray: np.ndarray
    sigma: np.ndarray  # 0 for no blur
    kernel: np.ndarray  # [3, 3, 3, 3]: a random convolution
    blend: np.ndarray  # the share of its output; 0 for none


@dataclass(frozen=True)
class Augmentation:
    crop: Sequence[float] | None = None  # range of the share of the area that is kept
    zoom: float = 1.0  # half the time, enlarge by this and crop back
    flip: float = 0.0
    jitter: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    grayscale: float = 0.0
    blur: float = 0.0
    blur_sigma: Sequence[float] = (0.1, 2.0)
    blur_kernel: int = 21
    random_conv: float = 0.0  # the chance of a blend with a random convolution (Xu et al., ICLR 2021)
    whole_frame: bool = False  # crops reach the ends of a frame that is wider or taller than their own aspects

    def __post_init__(self) -> None:
        crop, jitter, sigma = self.crop or (1, 1), self.jitter, self.blur_sigma
        require(len(crop) == 2 and 0 < crop[0] <= crop[1] <= 1, "augment: crop must be [low, high], within 0 to 1")
        require(self.zoom == 1 or (self.zoom > 1 and not self.crop), "augment: zoom must be 1, or above 1 with no crop")
        require(
            len(jitter) == 4 and min(jitter) >= 0 and jitter[3] <= 0.5,
            "augment: jitter needs 4 strengths, hue up to 0.5",
        )
        require(
            all(0 <= p <= 1 for p in (self.flip, self.grayscale, self.blur, self.random_conv)),
            "augment: probabilities run from 0 to 1",
        )
        require(len(sigma) == 2 and 0 < sigma[0] <= sigma[1], "augment: blur_sigma must be [low, high], above 0")
        require(self.blur_kernel > 0 and self.blur_kernel % 2 == 1, "augment: blur_kernel must be odd")

    def draw(self, shapes: np.ndarray, size: int, random: np.random.Generator) -> Parameters:
        """`shapes` is [image, 2]: the height and width of each original."""
        count = len(shapes)
        if self.crop:
            # Evaluation squeezes a long frame into a square, so its crops are drawn on that square.
            squeezed = is_long(shapes)[:, None] & self.whole_frame
            frames = np.where(squeezed, size, shapes)
            box = _crops(frames, self.crop, random) * np.tile(shapes / frames, 2)
        else:
            box = _zooms(shapes, size, self.zoom, random)
        centre = np.array([1.0, 1.0, 1.0, 0.0])
        low, high = np.maximum(centre - self.jitter, [0, 0, 0, -0.5]), centre + self.jitter
        chance = random.random((3, count))
        return Parameters(
            box=box,
            flip=chance[0] < self.flip,
            jitter=random.uniform(low, high, (count, 4)),
            order=random.random((count, 4)).argsort(1),
            gray=chance[1] < self.grayscale,
            sigma=random.uniform(self.blur_sigma[0], self.blur_sigma[1], count) * (chance[2] < self.blur),
            **self._convolutions(count, random),
        )

    def _convolutions(self, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        if not self.random_conv:  # then nothing is drawn, which leaves the stream to the next images
            return {"kernel": np.zeros((count, 3, 3, 3, 3)), "blend": np.zeros(count)}
        kernel = random.normal(size=(count, 3, 3, 3, 3))
        return {"kernel": kernel, "blend": random.random(count) * (random.random(count) < self.random_conv)}


def _crops(shapes: np.ndarray, share: Sequence[float], random: np.random.Generator) -> np.ndarray:
    """The first of ten tries that fits; failing that, the largest central box of an allowed aspect."""
    count = len(shapes)
    area = shapes.prod(1)[:, None] * random.uniform(share[0], share[1], (count, 10))
    aspect = np.exp(random.uniform(np.log(ASPECT[0]), np.log(ASPECT[1]), (count, 10)))
    tries = np.sqrt(np.stack([area / aspect, area * aspect], -1)).round()
    fits = ((tries > 0) & (tries <= shapes[:, None])).all(-1)
    central = np.minimum(shapes, (shapes[:, ::-1] * [1 / ASPECT[0], ASPECT[1]]).round())
    found = fits.any(1, keepdims=True)
    extent = np.where(found, tries[np.arange(count), fits.argmax(1)], central)
    room = shapes - extent
    return np.hstack([np.where(found, np.floor(random.random((count, 2)) * (room + 1)), room // 2), extent])


def _zooms(shapes: np.ndarray, size: int, zoom: float, random: np.random.Generator) -> np.ndarray:
    enlarged = np.where(random.random((len(shapes), 1)) < 0.5, round(size * zoom), size)
    corner = (random.random((len(shapes), 2)) * (enlarged - size)).round()
    return np.hstack([corner * shapes / enlarged, size * shapes / enlarged])
