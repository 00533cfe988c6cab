"""An exponential moving average of the weights (Polyak and Juditsky, 1992)."""

from dgbench.averaging.base import Averaging, Moment, Weights, blend
from dgbench.errors import require


class EMA(Averaging):
    """Corrected for its start as Adam's moments are, so that a short run's average is not held at the first step."""

    def __init__(self, decay: float) -> None:
        require(0 <= decay < 1, "averaging.decay must lie from 0 to below 1")
        self.decay = decay
        self.state = {"average": {}}

    def after_step(self, moment: Moment) -> None:
        blend(self.state["average"], moment.weights(), (1 - self.decay) / (1 - self.decay ** (moment.step + 1)))

    def weights(self) -> Weights | None:
        return self.state["average"]
