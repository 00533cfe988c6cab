"""SWAD (Cha et al., NeurIPS 2021): average the weights of every step in the valley of the source validation loss."""

from statistics import fmean

from dgbench.averaging.base import Averaging, Moment, Weights, blend
from dgbench.errors import require


class SWAD(Averaging):
    """The steps are cut into segments of `interval`, each with the loss at its end.

    The valley opens at the first segment that none of the next `patience` - 1 improves on. It closes before the first
    `overfit_patience` segments in a row whose loss exceeds the mean of those by more than `tolerance`.
    Until it opens, the last whole segment stands in.
    """

    version = 2
    final_only = True
    refreshes_batch_norm = True

    def __init__(self, interval: int, patience: int, overfit_patience: int, tolerance: float) -> None:
        require(min(interval, patience, overfit_patience) >= 1, "swad's interval and patience must be 1 or more")
        self.interval, self.tolerance = interval, tolerance
        self.patience, self.overfit_patience = patience, overfit_patience
        self.state = {"current": {}, "waiting": [], "valley": {}, "segments": 0, "threshold": None, "closed": False}

    def after_step(self, moment: Moment) -> None:
        state = self.state
        if state["closed"]:
            return
        blend(state["current"], moment.weights(), 1 / (moment.step % self.interval + 1))
        if (moment.step + 1) % self.interval:
            return
        state["waiting"].append((moment.validation_loss(), state["current"]))
        state["current"] = {}
        if state["threshold"] is None:
            state["waiting"] = state["waiting"][-self.patience :]
            losses = [loss for loss, _ in state["waiting"]]
            if len(losses) < self.patience or losses[0] > min(losses):
                return
            state["threshold"] = (1 + self.tolerance) * fmean(losses)
        while any(loss <= state["threshold"] for loss, _ in state["waiting"]):
            state["segments"] += 1
            blend(state["valley"], state["waiting"].pop(0)[1], 1 / state["segments"])
        if len(state["waiting"]) >= self.overfit_patience:
            state.update(closed=True, waiting=[])

    def weights(self) -> Weights | None:
        return self.state["valley"] or (self.state["waiting"][-1][1] if self.state["waiting"] else None)
