"""Representation self-challenging (Huang et al., ECCV 2020): mute the features that the true class leans on most.

Only the images that lose most confidence by it are muted.
"""

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


def _below_top(values: Tensor, share: float) -> Tensor:
    """Along the last dimension, a mask of those below the 1 - share quantile."""
    position = (1 - share) * (values.shape[-1] - 1)
    ordered, index = values.sort(-1).values, int(position)
    upper = ordered[..., min(index + 1, values.shape[-1] - 1)]
    return values < ordered[..., index].lerp(upper, position - index)[..., None]


class RSC(Algorithm):
    def __init__(self, task: Task, feature_share: float, image_share: float) -> None:
        super().__init__(task)
        require(0 <= feature_share < 1 and 0 <= image_share <= 1, "rsc's shares must lie between 0 and 1")
        self.feature_share, self.image_share = feature_share, image_share

    def loss(self, batch: Batch) -> Terms:
        z, y = self.features(batch.x).flatten(0, 1), batch.y.view(-1, 1)
        logits = self.head(probe := z.detach().requires_grad_())
        (slope,) = torch.autograd.grad(logits.gather(1, y).sum(), probe)
        with torch.no_grad():
            kept = _below_top(slope, self.feature_share)
            lost = (logits.softmax(1) - self.head(z * kept).softmax(1)).gather(1, y).flatten()
            kept |= _below_top(lost, self.image_share)[:, None]
        return {"loss": self.task.risks(self.head(z * kept), y.flatten())}
