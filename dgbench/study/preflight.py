"""Building each kind of run once, so that what cannot work is refused before anything trains or queues."""

import torch

from dgbench.algorithms.base import Algorithm
from dgbench.errors import UserError, require, require_extra
from dgbench.failures import describe_with_line
from dgbench.hashing import digest
from dgbench.run import Run
from dgbench.study.followup import make_method
from dgbench.training.model import CPU, make_algorithm, make_averaging, make_backbone
from dgbench.training.setup import augmentations


def build_unfed(run: Run, device: torch.device, blank: bool) -> Algorithm:
    """The run's model without its data."""
    backbone = make_backbone(run, device, blank)
    return make_algorithm(run, device, torch.randn(8, backbone.width) if run.training.frozen else backbone, blank)


def preflight(runs: list[Run], blank: bool = False, strict: bool = True) -> None:
    """Unless `blank`, this also fetches the pretrained weights, which a cluster's nodes may be unable to do.

    Unless `strict`, a bug in a method is left to fail that method's runs, which keep its traceback.
    """
    for tracker in {run.request.tracker for run in runs if run.request.tracker}:
        require_extra(tracker, tracker, f"tracker={tracker}")
    for run in {digest([run.settings, len(run.sources)]): run for run in runs}.values():
        try:
            augmentations(run)
            make_averaging(run)
            model = build_unfed(run, CPU, blank)
            if run.followup:
                make_method(run, model)
        except UserError:
            raise
        except Exception as error:
            require(not strict, f"cannot set up {run}: {describe_with_line(error)}")
