"""Applying each image's own augmentation to a whole batch, on any device, without waiting for that device.

`plan` does the host's work, on any thread. `augment` then only launches the device's.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.pipeline.parameters import Parameters
from dgbench.pipeline.transfer import sent, staged

HUE = 3
Function = Callable[..., Tensor]  # of the images and some further tensors
Stages = Iterator[tuple[Function, list[np.ndarray]]]
Plan = list[tuple[Function, list[Tensor]]]


def plan(side: int, shapes: np.ndarray, drawn: Parameters, size: int, blur_kernel: int, device: torch.device) -> Plan:
    def narrowed(array: np.ndarray) -> Tensor:
        return staged(np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int64), device)

    stages = _stages(side, shapes, drawn, size, blur_kernel)
    return [(function, list(map(narrowed, arrays))) for function, arrays in stages]


def augment(canvas: Tensor, planned: Plan) -> Tensor:
    """From uint8 [image, side, side, 3], each image at the top left, to float [image, 3, size, size] in 0 to 1."""
    x = canvas.permute(0, 3, 1, 2)
    for function, tensors in planned:
        x = function(x, *(sent(tensor, x.device) for tensor in tensors))
    return x.clamp_(0, 1)


def _stages(side: int, shapes: np.ndarray, drawn: Parameters, size: int, blur_kernel: int) -> Stages:
    box = drawn.box * np.tile(np.minimum(shapes, side) / shapes, 2)
    rows, columns = _resize_taps(box[:, 0], box[:, 2], size), _resize_taps(box[:, 1], box[:, 3], size)
    for taps in columns:
        taps[drawn.flip] = taps[drawn.flip, ::-1]
    yield _filter, [*_bags((columns[0], columns[1] / 255), side), *_bags(rows, side)]
    if len(chosen := np.flatnonzero(drawn.blend)):
        yield partial(_on_some, _convolved), [chosen, drawn.kernel[chosen], drawn.blend[chosen]]
    if (drawn.jitter != [1, 1, 1, 0]).any():
        yield from _jitter(drawn.jitter, drawn.order)
    if len(chosen := np.flatnonzero(drawn.gray)):
        yield partial(_on_some, _gray), [chosen]
    if len(chosen := np.flatnonzero(drawn.sigma)):
        bags = _bags(_blur_taps(drawn.sigma[chosen], size, blur_kernel), size)
        yield partial(_on_some, _filter), [chosen, *bags, *bags]


def _on_some(function: Function, x: Tensor, chosen: Tensor, *arguments: Tensor) -> Tensor:
    x[chosen] = function(x[chosen], *arguments)
    return x


# Resizing and blurring both make each output line a weighted sum of a few input lines.
Taps = tuple[np.ndarray, np.ndarray]  # those lines and their weights: [image, output line, tap]


def _resize_taps(start: np.ndarray, length: np.ndarray, size: int) -> Taps:
    """Bilinear with antialiasing, reading nothing outside the box."""
    start, length = start[:, None, None], length[:, None, None]
    centre = start + (np.arange(size)[:, None] + 0.5) * length / size - 0.5
    reach = np.maximum(length / size, 1)
    line = np.floor(centre - reach) + 1 + np.arange(np.ceil(2 * reach.max()))
    inside = line.clip(np.floor(start + 1e-6), np.ceil(start + length - 1e-6) - 1)
    weight = np.maximum(1 - np.abs(line - centre) / reach, 0) * (line == inside)
    return inside.astype(np.int64), weight / weight.sum(-1, keepdims=True)


def _blur_taps(sigma: np.ndarray, size: int, kernel: int) -> Taps:
    offset = np.arange(kernel) - kernel // 2
    weight = np.exp(-0.5 * (offset / sigma[:, None, None]) ** 2)
    weight[weight < 1e-12] = 0  # denormal numbers are slow
    line = np.pad(np.arange(size), kernel // 2, mode="reflect")[np.arange(size)[:, None] + np.arange(kernel)]
    shape = (len(sigma), size, kernel)
    return np.broadcast_to(line, shape), np.broadcast_to(weight / weight.sum(-1, keepdims=True), shape)


def _bags(taps: Taps, lines: int) -> Taps:
    """As [output line of any image, tap], with the input lines numbered through all images."""
    line, weight = taps
    line = line + lines * np.arange(len(line))[:, None, None]
    return line.reshape(-1, line.shape[-1]), weight.reshape(-1, line.shape[-1])


def _filter(x: Tensor, columns: Tensor, column_weights: Tensor, rows: Tensor, row_weights: Tensor) -> Tensor:
    x = x.permute(0, 2, 1, 3)
    for index, weights in ((columns, column_weights), (rows, row_weights)):
        # [image, line, channel, position], with the lines of this pass whole in memory
        x = x.transpose(1, 3).to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        images, lines, _, positions = x.shape
        x = F.embedding_bag(index, x.view(images * lines, -1), per_sample_weights=weights, mode="sum")
        x = x.view(images, -1, 3, positions)
    return x.permute(0, 2, 1, 3).contiguous()


def _convolved(x: Tensor, kernel: Tensor, blend: Tensor) -> Tensor:
    """Shapes stay, while colours and textures change. Each channel of the output is stretched to fill 0 to 1."""
    padded = F.pad(x, (1, 1, 1, 1), mode="replicate").flatten(0, 1)
    output = F.conv2d(padded, kernel.flatten(0, 1), groups=len(x)).view_as(x)
    low, high = output.amin((2, 3), keepdim=True), output.amax((2, 3), keepdim=True)
    return x.lerp((output - low) / (high - low).clamp_min(1e-3), blend.view(-1, 1, 1, 1))


def _gray(x: Tensor) -> Tensor:
    red, green, blue = x.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _jitter(amount: np.ndarray, order: np.ndarray) -> Stages:
    """Sorted by when their hue's turn comes, all images take that turn together, and each other turn is a slice."""
    shifts = amount[:, HUE].any()
    hue_turn = (order == HUE).argmax(1) * shifts
    by_turn = hue_turn.argsort(kind="stable")
    amount, kinds = amount[by_turn], order[order != HUE].reshape(-1, 3)[by_turn]

    def blends(turn: int, start: int, end: int) -> Stages:
        kind = kinds[start:end, turn]
        factor = amount[np.arange(start, end), kind]
        if start < end:
            shares = np.stack([factor, (1 - factor) * (kind == 1), (1 - factor) * (kind == 2)])
            yield partial(_blend, slice(start, end)), [shares[..., None, None, None]]

    shifted = [int((hue_turn <= turn).sum()) for turn in range(3)]  # before each blend
    if shifts:
        yield _reordered, [by_turn]
        for turn in range(3):
            yield from blends(turn, shifted[turn], len(amount))
        yield _shift_hue, [amount[:, HUE]]
    for turn in range(3):
        yield from blends(turn, 0, shifted[turn])
    if shifts:
        yield _reordered, [by_turn.argsort()]


def _reordered(x: Tensor, order: Tensor) -> Tensor:
    return x.index_select(0, order)


def _blend(part: slice, x: Tensor, shares: Tensor) -> Tensor:
    """Brightness, contrast and saturation blend with black, mean gray and gray, so one pass serves all three."""
    of_image, of_mean, of_gray = shares
    gray = _gray(x[part])
    mean = gray.mean((2, 3), keepdim=True)
    x[part].mul_(of_image).add_(gray.mul_(of_gray).add_(mean * of_mean)).clamp_(0, 1)
    return x


def _shift_hue(x: Tensor, shift: Tensor) -> Tensor:
    red, green, blue = x.split(1, dim=1)
    top, bottom = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = top - bottom
    # Hue in sixths of a turn, without branches: the distance from red, signed by the side that it lies on.
    distance = (top - red).add_(green).add_(blue).sub_(bottom, alpha=2).div_(chroma.clamp_min(1e-12))
    hue = distance.copysign_(green - blue).add_(6 * shift.view(-1, 1, 1, 1))
    # A channel is at the top within one sixth of its own hue, and at the bottom beyond two.
    away = (hue - 2 * torch.arange(3, device=x.device).view(3, 1, 1)).div_(6)
    away = away.sub_(away.round()).abs_()
    return away.mul_(-6).add_(2).clamp_(0, 1).mul_(chroma).add_(bottom)
