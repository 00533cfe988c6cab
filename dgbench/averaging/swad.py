"""SWAD (Cha et al., NeurIPS 2021): average the weights of every step in the valley of the source validation loss."""

from collections.abc import Callable
from statistics import fmean

from dgbench.averaging.base import Averaging, Weights
from dgbench.errors import require


class SWAD(Averaging):
    """The steps are cut into segments of `interval`, each with the loss at its end.

    The valley opens at the first segment that none of the next `patience` - 1 improves on. It closes before the first
    `overfit_patience` segments in a row whose loss exceeds the mean of those by more than `tolerance`.
    """

    def __init__(self, interval: int, patience: int, overfit_patience: int, tolerance: float) -> None:
        require(min(interval, patience, overfit_patience) >= 1, "swad's interval and patience must be 1 or more")
        self.interval, self.patience, self.overfit_patience, self.tolerance = (
            interval,
            patience,
            overfit_patience,
            tolerance,
        )
        self.state = {"current": {}, "waiting": [], "valley": {}, "segments": 0, "threshold": None, "closed": False}

    def after_step(self, step: int, weights: Callable[[], Weights], validation_loss: Callable[[], float]) -> None:
        state = self.state
        if state["closed"]:
            return
        _add(state["current"], weights(), 1 / self.interval)
        if (step + 1) % self.interval:
            return
        state["waiting"].append((validation_loss(), state["current"]))
        state["current"] = {}
        if state["threshold"] is None:
            state["waiting"] = state["waiting"][-self.patience :]
            losses = [loss for loss, _ in state["waiting"]]
            if len(losses) < self.patience or losses[0] > min(losses):
                return
            state["threshold"] = (1 + self.tolerance) * fmean(losses)
        while any(loss <= state["threshold"] for loss, _ in state["waiting"]):
            _add(state["valley"], state["waiting"].pop(0)[1], 1)
            state["segments"] += 1
        if len(state["waiting"]) >= self.overfit_patience:
            state.update(closed=True, waiting=[])

    def weights(self) -> Weights | None:
        return {name: total / self.state["segments"] for name, total in self.state["valley"].items()} or None


def _add(total: Weights, weights: Weights, factor: float) -> None:
    for name, weight in weights.items():
        if name in total:
            total[name].add_(weight, alpha=factor)
        elif weight.is_floating_point():
            total[name] = weight * factor
