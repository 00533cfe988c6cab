"""What the host does for a step, which is what would hold a fast GPU back."""

import importlib
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, SHORT, folder, make_tree, one_run, resnet, write_files
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from dgbench.algorithms.second_order import twice_differentiable
from dgbench.store import Record
from dgbench.study.session import Session
from dgbench.training.setup import Setup


class Operations(TorchDispatchMode):
    """Those that would launch a kernel."""

    def __init__(self):
        super().__init__()
        self.names, self.filters = Counter(), set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.names[function.__name__] += not function.is_view
        if function is torch.ops.aten.convolution.default:
            self.filters.add(arguments[1].shape[-1])
        return function(*arguments, **(options or {}))


def counted(*words):
    setup = resnet("batch_size=2", "precision=fp32", *words)
    batch = setup.sampler.batch(0)
    setup.algorithm.update(batch)
    with Operations() as operations:
        setup.algorithm.update(batch)
    return operations


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("erm", 260), ("mldg_first_order", 1600), ("mldg", 1550)])
def test_the_operations_of_a_resnet_18_step(name, most):
    operations = counted(f"algorithm={name}")
    assert operations.names.total() <= most, operations.names.total()
    assert operations.filters == {1, 3, 7}  # never a feature map


def test_the_operations_of_augmenting_a_batch():
    make_tree("own")
    setup = Setup(one_run(*folder(), "target=a", "batch_size=48"))
    with Operations() as operations:
        setup.sampler.batch(0)
    assert operations.names.total() <= 110, operations.names


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1}, {"groups": 2, "dilation": 2, "bias": False}])
def test_a_convolutions_second_derivative_is_torchs(options):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Tanh(), nn.Conv2d(4, 2, 3, **options)).double()
    x, weights = torch.randn(3, 2, 10, 10).double(), list(net.parameters())

    def second(y):
        first = torch.autograd.grad(y.sin().sum(), weights, create_graph=True)
        return torch.autograd.grad(sum(gradient.square().sum() for gradient in first), weights)

    with twice_differentiable():
        y = net(x)
    torch.testing.assert_close(second(y), second(net(x)))


def test_batches_are_read_on_other_threads_and_stay_the_same(monkeypatch):
    make_tree("own")
    setup, readers = Setup(one_run(*folder(), "target=a", "dataset.image_size=72")), set()
    expected, read = [setup.sampler.batch(step, strong=True) for step in range(3, 15)], setup.views.images.read
    monkeypatch.setattr(setup.views.images, "read", lambda *rows: readers.add(threading.get_ident()) or read(*rows))
    for ours, plain in zip(setup.sampler.batches(range(3, 15), strong=True), expected, strict=True):
        torch.testing.assert_close(vars(ours), vars(plain), atol=0, rtol=0)
    assert readers and threading.get_ident() not in readers


def test_scored_images_are_read_on_other_threads_and_stay_the_same(monkeypatch):
    make_tree("own")
    views, readers = Setup(one_run(*folder(), "target=a", "dataset.image_size=72")).views, set()
    batches = np.array_split(np.random.default_rng(0).permutation(len(views.images.shapes)), 10)
    expected, read = list(map(views.plain, batches)), views.images.read
    monkeypatch.setattr(views.images, "read", lambda *rows: readers.add(threading.get_ident()) or read(*rows))
    torch.testing.assert_close(list(views.plain_batches(batches)), expected, atol=0, rtol=0)
    assert readers and threading.get_ident() not in readers


def test_a_checkpoint_is_written_beside_the_next_step_and_holds_the_earlier_one(monkeypatch):
    session, save = Session(Record(run := one_run(*SHORT, "checkpoint_seconds=0"), run.folder)), torch.save

    def slow_save(state, file):
        while session.trainer.step < 2:
            assert threading.current_thread() is not threading.main_thread()
        save(state, file)

    monkeypatch.setattr(torch, "save", slow_save)
    session.train(until=2)
    resumed, alone = Session(Record(run, run.folder)), Session(Record(run, run.folder))
    resumed.checkpoints.resume()
    alone.train(until=1)
    torch.testing.assert_close(*(each.trainer.algorithm.state_dict() for each in (resumed, alone)), atol=0, rtol=0)


@pytest.mark.slow
def test_make_gpu_runs_all_its_logic_on_a_cpu(monkeypatch):
    """The peer is a script that prints as DomainBed does."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    gpu = importlib.import_module("gpu")
    write_files({"peer/domainbed/scripts/train.py": "import time\nprint('0 step')\ntime.sleep(0.1)\nprint('1 step')"})
    monkeypatch.setattr("sys.argv", ["gpu.py", "--rehearse", "--domainbed", "peer"])
    with pytest.raises(SystemExit) as stop:
        gpu.main()
    report = Path("results/gpu/report.md").read_text()
    assert not stop.value.code and "times as fast as DomainBed" in report, report
    assert all(f"## {part}\n" in report for part in gpu.PARTS) and report.count("Cosine") == len(gpu.LEVERS)
