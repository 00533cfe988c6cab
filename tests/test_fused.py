"""The fused and replayed ResNet. On a CPU, stand-ins take the place of cuDNN's two kernels and of CUDA graphs."""

import copy
from contextlib import contextmanager

import pytest
import timm
import torch
import torch.nn.functional as F
from support import flat, needs_gpu
from torch import nn
from torch.autograd import forward_ad
from torch.func import functional_call
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from dgbench.backbones.wrapper import Backbone, batch_norms, plain_call
from dgbench.speed import fused, replay
from dgbench.speed.accelerate import accelerate
from dgbench.training.hardware import choose_device


class Tape(TorchDispatchMode):
    """Like a graph, it repeats operations on the same memory, and runs no Python of the caller's."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if not function.is_view:
            self.calls.append((function, arguments, options or {}, result))
        return result

    @torch.autocast("cpu", enabled=False)
    def replay(self):
        for function, arguments, options, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*arguments, **options)), strict=True):
                if old is not None:
                    old.data.copy_(new)


class Tapes:
    def __init__(self):
        self.recordings, self.holder = {}, None

    @contextmanager
    def captured(self):
        with Tape() as tape:
            yield tape.replay


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if torch.cuda.is_available():
        return choose_device("cuda")

    def add_relu(x, weight, shortcut, alpha, *rest):
        return (F.conv2d(x, weight, *rest) + alpha * shortcut).relu()

    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *given: F.conv2d(*given).relu())
    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", add_relu)
    monkeypatch.setattr(fused, "has_cudnn", lambda _: True)
    monkeypatch.setattr(replay, "_Graphs", Tapes)
    return torch.device("cpu")


def backbone(device, name="resnet18", **options):
    torch.manual_seed(0)
    net = timm.create_model(name, num_classes=0, **{"layers": (2, 1, 1, 1), "channels": (32, 32, 64, 64)} | options)
    for norm in batch_norms(net):
        for values in (norm.weight, norm.running_var):
            values.data.uniform_(0.5, 1.5)
        for values in (norm.bias, norm.running_mean):
            values.data.normal_(0, 0.1)
    model = Backbone(net, (3, 32, 32), torch.zeros(3, 1, 1), torch.ones(3, 1, 1), stages=["layer1"], freeze_bn=True)
    accelerate(model.to(device), bf16=True, built_in=True)
    return model, torch.rand(3, 4, 3, 32, 32, device=device)


def loss(features):
    return features.square().mean()


def gradients(model):
    return flat(weight.grad for weight in model.parameters() if weight.grad is not None)


def one_pass(model, x):
    loss(model(x[0])).backward()


def accumulated(model, x):
    for part in x:
        loss(model(part)).backward()


def passes_before_one_backward(model, x):
    (loss(model(x[0]) - model(x[1])) + loss(model(x[2, :3]))).backward()


def more_shapes_than_are_recorded(model, x):
    sum(loss(model(x.flatten(0, 1)[:size])) for size in range(replay.MOST_SHAPES + 2, 0, -1)).backward()


def retained(model, x):
    features = model(x[0])
    features[0].sum().backward(retain_graph=True)
    loss(features).backward()


def other_weights(model, x):
    weights = dict(model.named_parameters())
    slopes = torch.autograd.grad(loss(model(x[0])), list(weights.values()))
    moved = {name: weights[name] - 0.01 * slope for name, slope in zip(weights, slopes, strict=True)}
    loss(functional_call(model, moved, (x[1],))).backward()


def attacked(model, x):
    images = x[0].clone().requires_grad_()
    (slope,) = torch.autograd.grad(loss(model(images)), images)
    loss(model(x[0] + slope)).backward()


def one_weight(model, x):
    loss(model(x[0])).backward(inputs=[model.net.layer4[0].conv1.weight])


def thawed(model, x):
    for part in (model.net.conv1, model.net.bn1, model.net.layer1):
        part.requires_grad_(False)
    one_pass(model, x)
    assert model.net.bn1.bias.grad is None
    one_pass(model.requires_grad_(), x)


def second_derivative(model, x):
    slopes = torch.autograd.grad(loss(model(x[0])), list(model.parameters()), create_graph=True)
    sum(slope.square().sum() for slope in slopes).backward()


def batched_gradients(model, x):
    weight, rows = model.net.conv1.weight, torch.eye(4, device=x.device)
    weight.grad = torch.autograd.grad(model(x[0]).sum(1), weight, rows, is_grads_batched=True)[0][1]


def checkpointed(model, x):
    loss(checkpoint(model, x[0], use_reentrant=False)).backward()


def with_a_teacher(model, x):
    one_pass(model, x)
    teacher = copy.deepcopy(model)
    teacher.net.bn1.running_mean += 1
    loss(model(x[0]) - teacher(x[0])).backward()


def hooked(model, x):
    with model.hooked(lambda _, output: output.flip(0)):
        one_pass(model, x)


def live_norm(model, x):
    model.net.layer2.train()
    one_pass(model, x)


def replaced_layer(model, x):
    model.net.layer2[0].act1 = nn.Identity()
    one_pass(model, x)


def changed_stride(model, x):
    model.net.conv1.stride = (1, 1)
    one_pass(model, x)


def mapped(model, x):
    loss(torch.func.vmap(model)(x)).backward()


def forward_mode(model, x):
    # A tangent jumps where rounding flips a ReLU, so a few images would measure only that.
    x = torch.rand(2, 32, *x.shape[2:], device=x.device)
    with forward_ad.dual_level():
        loss(forward_ad.unpack_dual(model(forward_ad.make_dual(x[0], x[1]))).tangent).backward()


def under_anomaly_detection(model, x):
    with torch.autograd.set_detect_anomaly(True):
        loss(model(x[0, :2])).backward()


REPLAYED = [one_pass, accumulated, passes_before_one_backward, more_shapes_than_are_recorded, retained, other_weights]
REPLAYED += [attacked, one_weight, thawed, second_derivative, batched_gradients, checkpointed, with_a_teacher]
LEFT_PLAIN = [hooked, live_norm, replaced_layer, changed_stride, mapped, forward_mode, under_anomaly_detection]


def gradients_of(habit, device, plain=False, **options):
    """In a second step, after the weights have changed."""
    model, x = backbone(device, **options)
    if plain:
        model.call = plain_call
    one_pass(model, 1 - x)
    model.zero_grad()
    model.net.layer1[0].conv1.weight.data.neg_()
    habit(model, x)
    return gradients(model), model.net in replay._graphs


def assert_near(ours, exact):
    assert torch.cosine_similarity(ours, exact, 0) > 0.98
    assert (ours.norm() / exact.norm()).item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("habit", REPLAYED + LEFT_PLAIN)
@pytest.mark.slow
def test_a_method_gets_the_plain_networks_gradient(habit, device):
    assert_near(gradients_of(habit, device)[0], gradients_of(habit, device, plain=True)[0])


@pytest.mark.parametrize("habit", REPLAYED)
@pytest.mark.slow
def test_a_replay_changes_no_bit(habit, device, monkeypatch):
    replayed, used_graphs = gradients_of(habit, device)
    monkeypatch.setattr(fused, "replayed", lambda _, function, inputs: function(*inputs))
    # A second derivative sums its two paths to a weight in fp32 after a replay, and otherwise in bf16.
    check = (
        assert_near if habit is second_derivative else lambda *both: torch.testing.assert_close(*both, rtol=0, atol=0)
    )
    check(replayed, gradients_of(habit, device)[0])
    assert used_graphs


@pytest.mark.parametrize(
    ("options", "fuses"),
    [
        ({"name": "resnet50"}, True),
        ({"name": "resnet50", "output_stride": 16}, True),
        ({"name": "wide_resnet50_2"}, True),
        ({"name": "resnet18d"}, False),
        ({"name": "seresnet18"}, False),
        ({"name": "resnext50_32x4d"}, False),
        ({"name": "resnetblur18"}, False),
        ({"act_layer": "silu"}, False),
        ({"avg_down": True}, False),
    ],
)
def test_only_plain_resnets_are_fused(options, fuses, device):
    ours, used_graphs = gradients_of(one_pass, device, **options)
    assert_near(ours, gradients_of(one_pass, device, plain=True, **options)[0])
    assert used_graphs == fuses


@needs_gpu
@pytest.mark.parametrize(("name", "images", "size"), [("resnet50", 96, 224), ("resnet18", 7, 224), ("resnet50", 3, 33)])
def test_what_lay_in_memory_changes_no_feature(name, images, size, device):
    """torch gives cuDNN its unwritten output as a summand with the factor 0, and 0 times NaN would be NaN."""
    model, _ = backbone(device, name, channels=(64, 128, 256, 512))
    x = torch.rand(images, 3, size, size, device=device)

    @torch.no_grad()
    def after(filling):
        torch.cuda.empty_cache()
        blocks = [torch.full((n,), filling, dtype=torch.bfloat16, device=device) for n in [1 << 29] + [1 << 19] * 64]
        del blocks
        return model(x)

    assert torch.equal(after(0.0), after(torch.nan))
