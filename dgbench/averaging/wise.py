"""WiSE-FT (Wortsman et al., CVPR 2022): (1 - alpha) * the initial weights + alpha * the fine-tuned ones."""

from dgbench.averaging.base import Averaging, Moment, Weights, blend
from dgbench.errors import require


class WiSE(Averaging):
    """The initial weights are those after `head_steps`, so that their head need not be random."""

    def __init__(self, alpha: float) -> None:
        require(0 <= alpha <= 1, "averaging.alpha must lie between 0 and 1")
        self.alpha = alpha
        self.state = {"initial": {}}

    def before_backbone_trains(self, moment: Moment) -> None:
        blend(self.state["initial"], moment.weights(), 1)

    def after_step(self, moment: Moment) -> None:
        self.current = moment.weights

    def weights(self) -> Weights | None:
        mixed = {name: weight.clone() for name, weight in self.state["initial"].items()}
        if mixed:
            blend(mixed, self.current(), self.alpha)
        return mixed
