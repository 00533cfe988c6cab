"""Running a network so that its gradient is cheap to differentiate.

A convolution's output, input gradient and weight gradient are the three derivatives of one form that is linear in each
of x, w and y. So their own derivatives are again these three kernels. torch's second derivative instead convolves with
whole feature maps as filters, which no library has a fast kernel for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.grad import conv2d_input, conv2d_weight
from torch.overrides import TorchFunctionMode


class _Side(torch.autograd.Function):
    """The derivative by the one of x, w and y that is None."""

    @staticmethod
    def forward(ctx: Any, x: Any, w: Any, y: Any, shapes: tuple, options: tuple) -> Tensor:
        ctx.save_for_backward(x, w, y)
        ctx.rest = shapes, options
        if y is None:
            return F.conv2d(x, w, None, *options)
        return conv2d_input(shapes[0], w, y, *options) if x is None else conv2d_weight(x, shapes[1], y, *options)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple:  # type: ignore[override]
        sides = [gradient if side is None else side for side in ctx.saved_tensors]
        return tuple(
            _Side.apply(*sides[:number], None, *sides[number + 1 :], *ctx.rest) if needed else None
            for number, needed in enumerate(ctx.needs_input_grad)
        )


class _Convolutions(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, arguments: tuple = (), options: Any = None) -> Any:
        # As nn.Conv2d calls it, on a batch and with padding in numbers.
        if function is not F.conv2d or len(arguments) != 7 or isinstance(arguments[4], str) or arguments[0].ndim != 4:
            return function(*arguments, **(options or {}))
        x, w, bias, *rest = arguments
        if torch.amp.is_autocast_available(x.device.type) and torch.is_autocast_enabled(x.device.type):
            x, w = (side.to(torch.get_autocast_dtype(x.device.type)) for side in (x, w))
        y = _Side.apply(x, w, None, (x.shape, w.shape), tuple(rest))
        return y if bias is None else y + bias.to(y.dtype).view(-1, 1, 1)


@contextmanager
def twice_differentiable() -> Iterator[None]:
    with _Convolutions(), sdpa_kernel(SDPBackend.MATH):  # the fused attention kernels have no second derivative
        yield
