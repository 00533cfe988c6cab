"""Sending an array to the training device."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor


def staged(array: np.ndarray, device: torch.device) -> Tensor:
    """Still on the host. From pinned memory, a copy joins the GPU's queue and the host goes on."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # a new thread starts on GPU 0
        return tensor.pin_memory()


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.to(device, non_blocking=device.type == "cuda")  # on a Mac, it could outlive its source


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    return sent(staged(array, device), device)


@cache
def _second_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def overlapped(launch: Callable[[], Tensor], device: torch.device) -> Tensor:
    """For work that starts from the host's data. A GPU does it in the gaps of what is queued before it."""
    if device.type != "cuda":
        return launch()
    with torch.cuda.stream(second := _second_stream(device)):
        result = launch()
    (main := torch.cuda.current_stream(device)).wait_stream(second)
    result.record_stream(main)
    return result
