"""What dgbench needs of torch and has no public way to ask. No other file uses a dependency's private names."""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as hooks
from torch.nn.modules.batchnorm import _BatchNorm

BatchNorm = _BatchNorm  # of any dimension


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


def is_transformed(tensor: Tensor) -> bool:
    """Whether this runs under torch.func, forward-mode differentiation or batched gradients."""
    active = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return active or torch._C._functorch.is_legacy_batchedtensor(tensor)
