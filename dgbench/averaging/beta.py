"""CLIPood's average (Shu et al., ICML 2023): steps count by a Beta density, so the first and the last count most."""

from dgbench.averaging.base import Averaging, Moment, Weights, blend
from dgbench.errors import require


class BetaAverage(Averaging):
    def __init__(self, shape: float, steps: int) -> None:
        require(shape > 0, "averaging.shape must be above 0")
        self.shape, self.steps = shape, steps
        self.state = {"average": {}, "total": 0.0}

    def _add(self, updates: int, weights: Weights) -> None:
        t = (updates + 0.5) / (self.steps + 1)
        density = (4 * t * (1 - t)) ** (self.shape - 1)  # but for a constant, which cancels
        self.state["total"] += density
        blend(self.state["average"], weights, density / self.state["total"] if density else 0)

    def before_backbone_trains(self, moment: Moment) -> None:
        self._add(moment.step, moment.weights())

    def after_step(self, moment: Moment) -> None:
        if self.state["average"]:
            self._add(moment.step + 1, moment.weights())

    def weights(self) -> Weights | None:
        return self.state["average"]
