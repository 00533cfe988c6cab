"""Applying each image's own augmentation to a whole batch, on any device, without waiting for that device."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.pipeline.parameters import Parameters
from dgbench.pipeline.transfer import to_device

HUE = 3


def augment(canvas: Tensor, shapes: np.ndarray, drawn: Parameters, size: int, blur_kernel: int) -> Tensor:
    """From uint8 [image, side, side, 3], each image at the top left, to float [image, 3, size, size] in 0 to 1."""
    box = drawn.box * np.tile(np.minimum(shapes, canvas.shape[1]) / shapes, 2)
    rows, columns = _resize_taps(box[:, 0], box[:, 2], size), _resize_taps(box[:, 1], box[:, 3], size)
    for taps in columns:
        taps[drawn.flip] = taps[drawn.flip, ::-1]
    x = _filter(canvas.permute(0, 3, 1, 2), rows, (columns[0], columns[1] / 255))

    if len(chosen := _indices(drawn.blend > 0, x)):
        x[chosen] = _convolved(x[chosen], *(_send(part[drawn.blend > 0], x) for part in (drawn.kernel, drawn.blend)))
    if (drawn.jitter != [1, 1, 1, 0]).any():
        _jitter(x, drawn.jitter, drawn.order)
    if len(chosen := _indices(drawn.gray, x)):
        x[chosen] = _gray(x[chosen])
    if len(chosen := _indices(drawn.sigma > 0, x)):
        taps_2d = _blur_taps(drawn.sigma[drawn.sigma > 0], size, blur_kernel)
        x[chosen] = _filter(x[chosen], taps_2d, taps_2d)
    return x.clamp_(0, 1)


def _send(array: np.ndarray, like: Tensor) -> Tensor:
    kind = np.float32 if array.dtype.kind == "f" else np.int64
    return to_device(np.ascontiguousarray(array, kind), like.device)


def _indices(mask: np.ndarray, like: Tensor) -> Tensor:
    return _send(np.flatnonzero(mask), like)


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


def _filter(x: Tensor, rows: Taps, columns: Taps) -> Tensor:
    x = x.permute(0, 2, 1, 3)
    for line, weight in (columns, rows):
        # [image, line, channel, position], with the lines of this pass whole in memory
        x = x.transpose(1, 3).to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        images, lines = x.shape[:2]
        index = _send(line + lines * np.arange(images)[:, None, None], x).flatten(0, 1)
        weights = _send(weight, x).flatten(0, 1)
        x = F.embedding_bag(index, x.view(images * lines, -1), per_sample_weights=weights, mode="sum")
        x = x.view(images, line.shape[1], 3, -1)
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


def _jitter(x: Tensor, amount: np.ndarray, order: np.ndarray) -> None:
    """Brightness, contrast and saturation blend with black, mean gray and gray, so one pass serves all three."""
    hue_turn = (order == HUE).argmax(1)
    blends = order[order != HUE].reshape(-1, 3)
    for turn in range(4):
        now = (hue_turn == turn) & (amount[:, HUE] != 0)
        if len(chosen := _indices(now, x)):
            x.index_copy_(0, chosen, _shift_hue(x.index_select(0, chosen), _send(amount[now, HUE], x)))
        if turn < 3:
            kind = blends[:, turn]
            factor = amount[np.arange(len(kind)), kind]
            shares = np.stack([factor, (1 - factor) * (kind == 1), (1 - factor) * (kind == 2)])
            of_image, of_mean, of_gray = _send(shares, x)[..., None, None, None]
            gray = _gray(x)
            mean = gray.mean((2, 3), keepdim=True)
            x.mul_(of_image).add_(gray.mul_(of_gray).add_(mean * of_mean)).clamp_(0, 1)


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
