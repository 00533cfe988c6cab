"""From a run's settings to its backbone."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dgbench import components
from dgbench.backbones.small import dense
from dgbench.backbones.wrapper import Backbone
from dgbench.run import Run

SMALL = 1_000_000  # parameters; below this, bf16 and further threads cost more than they save


def is_small(net: nn.Module) -> bool:
    return sum(parameter.numel() for parameter in net.parameters()) < SMALL


def image_backbone(run: Run, blank: bool = False) -> Backbone:
    """`blank` skips the pretrained weights."""
    options, size = dict(run.backbone.options), run.image_size
    stages, mean, std = (options.pop(key, None) for key in ("stages", "mean", "std"))
    if options.get("weights"):
        options["weights"] = run.request.weights  # the setting is the file's digest
    freeze_bn = run.training.freeze_bn or run.training.frozen
    net = components.build(replace(run.backbone, options=options), image_size=size, freeze_bn=freeze_bn, blank=blank)
    published = getattr(net, "pretrained_cfg", {})
    mean, std = mean or published.get("mean", [0.5] * 3), std or published.get("std", [0.5] * 3)
    if stages is None and isinstance(listed := getattr(net, "feature_info", None), list):
        channels_first = getattr(net, "output_fmt", "NCHW") == "NCHW"
        stages = [stage["module"] for stage in listed if channels_first]
    per_channel = [torch.tensor(values, dtype=torch.float32).view(3, 1, 1) for values in (mean, std)]
    return Backbone(net, (3, size, size), per_channel[0], per_channel[1], stages=stages or (), freeze_bn=freeze_bn)


def feature_backbone(run: Run, features: Tensor) -> Backbone:
    """The trainable part on top of frozen features, which it standardises with the statistics of those given."""
    features = features.cpu()
    std = features.std(0, correction=0)
    net = dense([features.shape[1], *run.training.frozen_hidden])
    return Backbone(net, features.shape[1:], features.mean(0), std.where(std > 1e-6, 1.0))
