import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from dgbench.backbones.fold import fold_batch_norms
from dgbench.backbones.fused import FusedResNet
from dgbench.backbones.wrapper import batch_norms


def folded(name):
    net = timm.create_model(name, num_classes=0).eval()
    fold_batch_norms(net)
    return net


@pytest.mark.parametrize("name", ["resnet18", "resnet26"])
def test_a_fused_resnet_has_the_same_values_and_derivatives(name, monkeypatch):
    """With cuDNN's two kernels spelled out, so that this needs no GPU."""
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *conv: F.conv2d(*conv).relu())
    monkeypatch.setattr(
        torch, "cudnn_convolution_add_relu", lambda x, w, z, alpha, *rest: (F.conv2d(x, w, *rest) + alpha * z).relu()
    )
    torch.manual_seed(0)
    net, x = folded(name).double(), torch.randn(2, 3, 32, 32).double().requires_grad_()
    for norm in batch_norms(net):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean):
            values.uniform_(-1, 1)
        norm.running_var.uniform_(0.5, 1.5)

    def derivatives(function):
        z, inputs = function(x), [x, *net.parameters()]
        first = torch.autograd.grad(z.square().mean(), inputs, create_graph=True)
        return z, first, torch.autograd.grad(sum(part.square().sum() for part in first), inputs)

    assert FusedResNet.fits(net)
    torch.testing.assert_close(derivatives(FusedResNet(net)), derivatives(net))


@pytest.mark.parametrize("name", ["resnet10t", "seresnet18", "resnetblur18", "test_resnet", "test_vit"])
def test_other_architectures_are_not_fused(name):
    assert not FusedResNet.fits(folded(name))


def test_a_changed_network_is_not_fused():
    net = folded("resnet18")
    fused = FusedResNet(net)
    with net.layer2[0].conv1.register_forward_hook(print):
        assert not fused.matches(net)
    assert fused.matches(net)
    net.layer1[0].act1 = nn.Identity()
    assert not fused.matches(net)
