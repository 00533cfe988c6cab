"""Views of a dataset's examples, as tensors on the training device."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dgbench.machine import ahead
from dgbench.pipeline.augment import augment, plan
from dgbench.pipeline.cache import Images
from dgbench.pipeline.parameters import Augmentation, Parameters
from dgbench.pipeline.transfer import overlapped, sent, staged

Ready = Callable[[], Tensor]  # the host's work is done, and a call launches the device's
READERS = 4  # threads; one would wait longer for a cold disk than a GPU takes for a step


class Views:
    chunk = 512  # how many examples to score at once
    worth_a_thread = False  # whether `prepared` takes long enough

    def in_advance[Item, Result](self, prepare: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """An ordered map of the host's work, on other threads where that pays."""
        return ahead(prepare, items, READERS) if self.worth_a_thread else map(prepare, items)

    def plain(self, rows: np.ndarray) -> Tensor:
        raise NotImplementedError

    def plain_batches(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        return map(self.plain, batches)

    def prepared(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Ready:
        """Any thread may call this."""
        raise NotImplementedError

    def augmented(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Tensor:
        return self.prepared(view, rows, random)()


def as_input(pixels: Tensor) -> Tensor:
    """From uint8 [image, height, width, 3] to float [image, 3, height, width] in 0 to 1."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def chunk_size(image_size: int, device: torch.device) -> int:
    most, at_224 = (256, 32) if device.type == "cpu" else (512, 256)
    return min(most, max(1, at_224 * 224**2 // image_size**2))


def chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


@torch.no_grad()
def at_fixed_size(function: Callable[[Tensor], Tensor], x: Tensor, size: int) -> Tensor:
    """Kernels round differently for different batch sizes. Padded, an image gets the same logits in any company."""
    padded = x if len(x) == size else torch.cat([x, x[:1].expand(size - len(x), *x.shape[1:])])
    return function(padded)[: len(x)]


def gathered(pieces: Iterable[Tensor], total: int) -> Tensor:
    """Like `torch.cat`, but holds no piece. Held, each would split a block that the next batch could have reused."""
    result, end = torch.empty(0), 0
    for piece in pieces:
        if not end:
            result = piece.new_empty(total, *piece.shape[1:])
        result[end : end + len(piece)] = piece
        end += len(piece)
    return result


class PixelViews(Views):
    def __init__(self, images: Images, size: int, augmentations: dict[str, Augmentation], device: torch.device):
        self.images, self.size, self.augmentations, self.device = images, size, augmentations, device
        self.chunk, self.worth_a_thread = chunk_size(size, device), device.type != "cpu" or size > 64

    def _pixels(self, field: str, rows: np.ndarray) -> Ready:
        return partial(sent, staged(self.images.read(field, rows), self.device), self.device)

    def plain(self, rows: np.ndarray) -> Tensor:
        return as_input(self._pixels("plain", rows)())

    def plain_batches(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        return (as_input(pixels()) for pixels in self.in_advance(partial(self._pixels, "plain"), batches))

    def prepared(self, view: str, rows: np.ndarray, random: np.random.Generator) -> Ready:
        augmentation = self.augmentations[view]
        if augmentation == Augmentation():
            pixels = self._pixels("plain", rows)
            return lambda: as_input(pixels())
        return self.with_parameters(view, rows, augmentation.draw(self.images.shapes[rows], self.size, random))

    def with_parameters(self, view: str, rows: np.ndarray, drawn: Parameters) -> Ready:
        # A CPU is fastest on as many images as stay in its cache.
        at_once = max(1, 16 * 224**2 // self.size**2) if self.device.type == "cpu" else len(rows)
        kernel, pieces = self.augmentations[view].blur_kernel, []
        for start in range(0, len(rows), at_once):
            part = slice(start, start + at_once)
            shapes, parameters = self.images.shapes[rows[part]], Parameters(*(values[part] for values in drawn))
            planned = plan(self.images.side, shapes, parameters, self.size, kernel, self.device)
            pieces.append((part, self._pixels("canvas", rows[part]), planned))

        def finish() -> Tensor:
            result = torch.empty(len(rows), self.size, self.size, 3, device=self.device).permute(0, 3, 1, 2)
            for part, canvas, planned in pieces:
                result[part] = augment(canvas(), planned)
            return result

        return partial(overlapped, finish, self.device)
