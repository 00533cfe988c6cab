"""What dgbench needs of torch and has no public way to ask. No other file uses a dependency's private names."""

from types import SimpleNamespace

import torch
from torch import nn
from torch.nn.modules import module as hooks
from torch.nn.modules.batchnorm import _BatchNorm

BatchNorm = _BatchNorm  # of any dimension
# On lists of tensors, in a few GPU kernels. torch documents them under these names.
each = SimpleNamespace(
    abs=torch._foreach_abs,
    add=torch._foreach_add,
    addcdiv=torch._foreach_addcdiv,
    mul=torch._foreach_mul,
)


def has_hooks(module: nn.Module) -> bool:
    """Whether any hook, its own or a global one, would see a call of this module."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
    )
