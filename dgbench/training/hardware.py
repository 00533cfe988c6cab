"""The device, precision and process settings that a run computes with."""

import ctypes
import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from dgbench.errors import require
from dgbench.hashing import seed_hash
from dgbench.rules import DEVICE, checked
from dgbench.training.gpus import require_kernels, require_none_unused


def choose_device(name: str) -> torch.device:
    checked("device", name, DEVICE)
    if name == "mps" or (name == "auto" and torch.backends.mps.is_available()):
        require(torch.backends.mps.is_available(), "device=mps is not available: it needs a Mac with a GPU for torch")
        return torch.device("mps")
    if name != "cpu" and not torch.cuda.is_available():
        require_none_unused()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device, count = torch.device("cuda", int(name.partition(":")[2] or 0)), torch.cuda.device_count()
    require(device.index < count, f"device={name} is not available: torch sees {count} GPUs")
    require_kernels(device)
    torch.cuda.set_device(device)
    torch.backends.cudnn.deterministic = True  # so that a run can be repeated and resumed exactly
    return device


def has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type != "mps" and torch.cpu.get_capabilities().get("avx512_bf16", False)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so each step would fault all its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        mmap_max, trim_threshold = -4, -1
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


@contextmanager
def threads(number: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(number)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def seed_generators(device: torch.device, *key: int | str) -> None:
    seed = seed_hash(*key)
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)


@cache
def describe_machine(device: torch.device) -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    packages = {name: version(name) for name in ("dgbench", "torch", "timm", "numpy", "pillow")}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    return {"device": device.type, "hardware": hardware, "python": platform.python_version(), **packages}
