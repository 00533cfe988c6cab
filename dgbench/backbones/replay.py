"""Replaying a network's forward and backward passes as CUDA graphs, which spares the host hundreds of launches."""

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

MAX_RECORDINGS = 4  # each holds the activations of one pass


class Recording:
    """Both passes of a function without state or randomness, on buffers of its own."""

    def __init__(self, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
        self.inputs = [value.detach().clone().requires_grad_(value.requires_grad) for value in inputs]
        self.user: Callable[[], object] = lambda: None  # the autograd node that still needs the activations
        wanted = [value for value in self.inputs if value.requires_grad]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuDNN must choose its kernels before it is recorded
            torch.autograd.grad(function(*self.inputs).sum(), wanted)
        gc.collect()  # freeing an old graph during a recording would spoil it
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.forward, stream=stream):
            output = function(*self.inputs)
        self.output, self.of_output = output.detach(), torch.empty_like(output)
        with torch.cuda.graph(self.backward, self.forward.pool(), stream):
            # Retained, the activations are not written over, so the backward pass can be repeated.
            self.gradients = torch.autograd.grad(output, wanted, self.of_output, retain_graph=True)


class Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        ctx.recording, ctx.function, recording.user = recording, function, weakref.ref(ctx)
        ctx.save_for_backward(*inputs)
        recording.inputs[0].copy_(inputs[0])
        torch._foreach_copy_(recording.inputs[1:], inputs[1:])  # in few kernels, as these have one type
        recording.forward.replay()
        return recording.output.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        recording, needed = ctx.recording, ctx.needs_input_grad
        if torch.is_grad_enabled():  # a recording has no second derivative, so the pass is done again without it
            inputs = [value.view_as(value) for value in ctx.saved_tensors]
            wanted = [value for value in inputs if value.requires_grad]
            found = iter(torch.autograd.grad(ctx.function(*inputs), wanted, gradient, create_graph=True))
        else:
            recording.of_output.copy_(gradient)
            recording.backward.replay()
            found = iter(torch._foreach_mul(recording.gradients, 1))  # copies, which the next replay leaves alone
        return tuple(next(found) if need else None for need in needed)


class Replay:
    """Calls a network that has no randomness and changes no buffer, with whatever weights it has at that moment."""

    def __init__(self) -> None:
        self.kind: object = None  # of the first call; others are not recorded, which bounds the memory
        self.recordings: list[Recording] = []

    def __reduce__(self) -> tuple[type, tuple]:
        return Replay, ()  # graphs cannot be copied

    def __call__(self, net: nn.Module, x: Tensor) -> Tensor:
        state = {name: value for name, value in net.state_dict(keep_vars=True).items() if value.is_floating_point()}
        inputs = (x, *state.values())
        kind = x.shape, [value.requires_grad for value in inputs]
        if not (torch.is_grad_enabled() and any(kind[1])):
            return net(x)
        self.kind = self.kind or kind
        idle = [recording for recording in self.recordings if recording.user() is None]
        if kind != self.kind or (not idle and len(self.recordings) == MAX_RECORDINGS):
            return net(x)

        def function(x: Tensor, *values: Tensor) -> Tensor:
            return functional_call(net, dict(zip(state, values, strict=True)), (x,))

        if not idle:
            idle.append(Recording(function, inputs))
            self.recordings += idle
        return Replayed.apply(idle[0], function, *inputs)
