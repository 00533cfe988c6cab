"""The simple moving average (Arpit et al., NeurIPS 2022): the mean of the weights of every step from `start` on."""

from dgbench.averaging.base import Averaging, Moment, Weights, blend
from dgbench.errors import require


class SMA(Averaging):
    def __init__(self, start: int) -> None:
        require(start >= 0, "averaging.start must not be negative")
        self.start = start
        self.state = {"average": {}}

    def after_step(self, moment: Moment) -> None:
        if moment.step >= self.start:
            blend(self.state["average"], moment.weights(), 1 / (moment.step - self.start + 1))

    def weights(self) -> Weights | None:
        return self.state["average"]
