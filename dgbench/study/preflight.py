"""Building each kind of run once, so that what cannot work is refused before anything trains or queues."""

from typing import NamedTuple

import torch

from dgbench.algorithms.base import Algorithm
from dgbench.backbones.build import is_small
from dgbench.errors import UserError, require, require_extra
from dgbench.failures import describe_with_line
from dgbench.hashing import key_of
from dgbench.run import Run
from dgbench.study.followup import make_method
from dgbench.training.model import CPU, make_algorithm, make_averaging, make_backbone
from dgbench.training.setup import augmentations, views_of


class Model(NamedTuple):
    small: bool = True
    views: tuple[str, ...] = ()  # that it trains on


Models = dict[bytes, Model]  # by kind of run


def kind_of(run: Run) -> bytes:
    return key_of(run.settings, len(run.sources))


def build_unfed(run: Run, device: torch.device, blank: bool) -> Algorithm:
    """The run's model without its data."""
    backbone = make_backbone(run, device, blank)
    return make_algorithm(run, device, torch.randn(8, backbone.width) if run.training.frozen else backbone, blank)


def preflight(runs: list[Run], blank: bool = False, strict: bool = True) -> Models:
    """Unless `blank`, this also fetches the pretrained weights, which a cluster's nodes may be unable to do.

    Unless `strict`, a bug in a method is left to fail that method's runs, which keep its traceback.
    """
    for tracker in {run.request.tracker for run in runs if run.request.tracker}:
        require_extra(tracker, tracker, f"tracker={tracker}")
    models = {}
    for kind, run in {kind_of(run): run for run in runs}.items():
        models[kind] = Model()
        try:
            augmentations(run)
            make_averaging(run)
            model = build_unfed(run, CPU, blank)
            models[kind] = Model(is_small(model.backbone), views_of(model))
            if run.followup:
                make_method(run, model)
        except UserError:
            raise
        except Exception as error:
            require(not strict, f"cannot set up {run}: {describe_with_line(error)}")
    return models
