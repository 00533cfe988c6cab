"""A pure function and its gradient as CUDA graphs: the same kernels, without a launch from Python for each.

Unlike torch.cuda.make_graphed_callables, this allows any order of calls and backward passes, and second derivatives.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, foreach
from torch.autograd.graph import saved_tensors_hooks

from dgbench.torch_private import is_transformed

Pure = Callable[..., Tensor]  # of tensors alone, and without chance
MOST_SHAPES = 4  # recorded for one function; further ones run as written


class _Graphs:
    """They share their memory, so it holds the activations of the last pass alone."""

    def __init__(self) -> None:
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self.recordings: dict[tuple, _Recording] = {}
        self.holder: object = None

    @contextmanager
    def captured(self) -> Iterator[Callable[[], None]]:
        graph = torch.cuda.CUDAGraph()
        # Other threads go on reading batches.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            yield graph.replay


class _Recording:
    def __init__(self, graphs: _Graphs, function: Pure, inputs: Sequence[Tensor]) -> None:
        self.inputs = [tensor.detach().clone() for tensor in inputs]
        self.needs = [tensor.requires_grad for tensor in inputs]
        leaves = [own.detach().requires_grad_(needed) for own, needed in zip(self.inputs, self.needs, strict=True)]
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        self.slope = torch.ones_like(output := function(*leaves))
        torch.autograd.grad(output, wanted, self.slope)  # cuDNN chooses its kernels outside a graph
        del output
        gc.collect()  # to free an earlier run's graphs during a capture would spoil it
        with graphs.captured() as self.forward:
            output = function(*leaves)
        with graphs.captured() as self.backward:
            self.gradients = torch.autograd.grad(output, wanted, self.slope)
        self.output = output.detach()

    def run(self, inputs: Sequence[Tensor]) -> None:
        foreach.copy_(self.inputs[1:], list(inputs[1:]))
        self.inputs[0].copy_(inputs[0])
        self.forward()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphs: _Graphs, recording: _Recording, function: Pure, *inputs: Tensor) -> Tensor:
        ctx.graphs, ctx.recording, ctx.function = graphs, recording, function
        ctx.save_for_backward(*inputs)
        recording.run(inputs)
        ctx.token = graphs.holder = object()
        return recording.output.clone()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple:  # type: ignore[override]
        recording, inputs, needs = ctx.recording, ctx.saved_tensors, ctx.recording.needs
        if (again := torch.is_grad_enabled()) or is_transformed(slope):  # a replay cannot be differentiated
            with torch.enable_grad():
                views = [tensor.view_as(tensor) for tensor in inputs]  # one input may depend on another
                wanted = [view for view, needed in zip(views, needs, strict=True) if needed]
                gradients = iter(torch.autograd.grad(ctx.function(*views), wanted, slope, create_graph=again))
        else:
            if ctx.graphs.holder is not ctx.token:
                recording.run(inputs)
            ctx.graphs.holder = None
            recording.slope.copy_(slope)
            recording.backward()
            gradients = iter(foreach.mul(recording.gradients, 1))  # copies, which the next replay leaves alone
        return None, None, None, *(next(gradients) if needed else None for needed in needs)


_graphs: WeakKeyDictionary[object, _Graphs] = WeakKeyDictionary()


def replayed(owner: object, function: Pure, inputs: Sequence[Tensor]) -> Tensor:
    """`function(*inputs)`. An owner has one function, whose graphs last as long as it does."""
    graphs = _graphs.get(owner) or _graphs.setdefault(owner, _Graphs())
    key = tuple((tensor.shape, tensor.dtype, tensor.requires_grad) for tensor in inputs)
    if key not in graphs.recordings:
        if len(graphs.recordings) == MOST_SHAPES:
            return function(*inputs)
        with saved_tensors_hooks(Tensor.detach, Tensor.detach):  # the caller's, as of a checkpoint, are not for these
            graphs.recordings[key] = _Recording(graphs, function, inputs)
    return _Replay.apply(graphs, graphs.recordings[key], function, *inputs)
