"""Sending an array to the training device."""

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
