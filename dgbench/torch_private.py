"""What dgbench needs of torch and has no public way to ask. No other file uses a dependency's private names."""

from torch import nn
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
