"""Invariant risk minimisation (Arjovsky et al., 2019): no domain should gain from rescaling the logits."""

from torch import Tensor, nn

from dgbench.algorithms.annealed import AnnealedPenalty
from dgbench.algorithms.base import Task
from dgbench.errors import require


class InvariancePenaltyLoss(nn.Module):
    """g(even images) * g(odd images), where g is the risk's derivative by a scale on the logits, at 1.

    `y` is [image, class] and `labels` is [image]. With a leading domain dimension, the result has one too.
    """

    def forward(self, y: Tensor, labels: Tensor) -> Tensor:
        if labels.shape[-1] < 2:
            raise ValueError("the penalty needs two images or more")
        g = (y.softmax(-1) * y).sum(-1) - y.gather(-1, labels[..., None]).squeeze(-1)
        return g[..., ::2].mean(-1) * g[..., 1::2].mean(-1)


class IRM(AnnealedPenalty):
    def __init__(self, task: Task, penalty_weight: float, anneal_steps: int) -> None:
        super().__init__(task, penalty_weight, anneal_steps)
        require(task.batch_size >= 2, "irm needs batch_size=2 or more, as it splits each domain's batch in two")
        self.invariance = InvariancePenaltyLoss()

    def penalty(self, logits: Tensor, y: Tensor, risk: Tensor) -> Tensor:
        return self.invariance(logits, y).mean()
