"""From a run's settings to its backbone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from dgbench import components
from dgbench.backbones.small import Residual, dense, identity
from dgbench.backbones.tuning import add_lora
from dgbench.backbones.wrapper import Backbone
from dgbench.errors import require
from dgbench.run import Run

SMALL = 1_000_000  # parameters; below this, bf16 and further threads cost more than they save


def is_small(net: nn.Module) -> bool:
    return sum(parameter.numel() for parameter in net.parameters()) < SMALL


def image_backbone(run: Run, blank: bool = False) -> Backbone:
    """`blank` skips the pretrained weights."""
    options, size = dict(run.backbone.options), run.image_size
    stages, mean, std = (options.pop(key, None) for key in ("stages", "mean", "std"))
    if options.get("resize") == run.resize:  # the image cache's job
        del options["resize"]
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


def text_embedder(run: Run, blank: bool) -> Callable[[tuple[str, ...]], Tensor] | None:
    """The backbone's own text tower, unless `blank`."""
    require(
        run.backbone.target == "dgbench.backbones.clip.image_tower",
        f"head=text needs a backbone with a text tower, such as clip_b16 or clip_b32; {run.backbone.name} has none",
    )
    from dgbench.backbones import clip

    options = run.backbone.options
    if blank:
        return None
    return partial(clip.text_weights, clip.source_of(options["model"], options["pretrained"], run.request.weights))


def feature_backbone(run: Run, features: Tensor) -> Backbone:
    """The trainable part on top of frozen features, which it standardises with the statistics of those given.

    Under a text head it starts as the identity instead, since that head reads the features as they are.
    """
    features, width = features.cpu(), features.shape[1]
    text, hidden, tune = run.has_text_head, run.training.frozen_hidden, run.training.tune
    if tune == "lora":
        net: nn.Module = nn.Sequential(identity(width))
        add_lora(net, run.training.lora_rank)
    elif tune == "head" or not hidden:
        net = nn.Sequential()
    else:
        net = Residual([width, *hidden]) if text else dense([width, *hidden])
    if text:
        return Backbone(net, [width], torch.zeros(width), torch.ones(width))
    std = features.std(0, correction=0)
    return Backbone(net, [width], features.mean(0), std.where(std > 1e-6, 1.0))
