"""Invariant risk minimisation (Arjovsky et al., 2019): no domain should gain from rescaling the logits."""

from torch import Tensor, nn

from dgbench.algorithms.annealed import AnnealedPenalty, Pass
from dgbench.algorithms.base import Batch, Task
from dgbench.errors import require


def slopes(logits: Tensor, labels: Tensor) -> Tensor:
    """Each image's cross-entropy, differentiated by a scale on its logits, at 1."""
    return (logits.softmax(-1) * logits).sum(-1) - logits.gather(-1, labels[..., None]).squeeze(-1)


class InvariancePenaltyLoss(nn.Module):
    """g(even images) * g(odd images), where g is the risk's derivative by a scale on the logits, at 1.

    `y` is [image, class] and `labels` is [image]. With a leading domain dimension, the result has one too.
    """

    def forward(self, y: Tensor, labels: Tensor) -> Tensor:
        if labels.shape[-1] < 2:
            raise ValueError("the penalty needs two images or more")
        g = slopes(y, labels)
        return g[..., ::2].mean(-1) * g[..., 1::2].mean(-1)


class IRM(AnnealedPenalty):
    def __init__(self, task: Task, penalty_weight: float, anneal_steps: int, original: bool = False) -> None:
        super().__init__(task, penalty_weight, anneal_steps, original=original)
        require(task.batch_size >= 2, "irm needs batch_size=2 or more, as it splits each domain's batch in two")
        self.invariance = InvariancePenaltyLoss()

    def penalty(self, batch: Batch, seen: Pass) -> Tensor:
        if self.original:  # on a full batch g is exact, so its square needs no second sample
            return slopes(seen.logits, batch.y).mean(-1).square().mean()
        return self.invariance(seen.logits, batch.y).mean()
