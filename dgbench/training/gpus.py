"""Refusing a GPU that torch cannot use, so that a job never falls back to the CPU unseen."""

import os
import re
import shutil
import subprocess

import torch

from dgbench.errors import require

OLDER_WHEEL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"


def _sign_of_a_gpu() -> str | None:
    visible = os.getenv("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles"):  # they were hidden on purpose
        return None
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True)
        if answer.returncode == 0 and answer.stdout.strip():
            return f"nvidia-smi lists {answer.stdout.splitlines()[0]}"
    names = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES")
    allocated = [name for name in names if os.getenv(name) and (name, os.getenv(name)) != ("SLURM_GPUS_ON_NODE", "0")]
    return f"{allocated[0]}={os.getenv(allocated[0])}" if allocated else None


def require_none_unused() -> None:
    """For when torch sees no GPU."""
    sign = _sign_of_a_gpu()
    require(
        not sign,
        f"there is a GPU ({sign}), but torch {torch.__version__} (CUDA {torch.version.cuda}) cannot use it. "
        f"Install a wheel that suits the driver, such as with `{OLDER_WHEEL}`; or give device=cpu",
    )


def require_kernels(device: torch.device) -> None:
    """A kernel runs on its own generation from its own minor version up, and PTX code on anything later."""
    ours = torch.cuda.get_device_capability(device)
    built = [
        (kind, divmod(int(number), 10))
        for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    require(
        not built or any(theirs <= ours and (kind == "compute" or theirs[0] == ours[0]) for kind, theirs in built),
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}. "
        f"Install a wheel that has, for an older card with `{OLDER_WHEEL}`; or give device=cpu",
    )
