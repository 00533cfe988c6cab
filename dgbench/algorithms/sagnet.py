"""Style-agnostic networks (Nam et al., CVPR 2021), on pooled features as behind DomainBed's published row.

An image's style is the mean and variance of its features, and its content is the rest. The head learns under mixed
styles. A second head learns from style alone, and the backbone learns to leave that one guessing.
"""

import torch
from torch import Tensor

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, descend

EPSILON = 1e-5


def _parts(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The content, mean and variance."""
    variance, mean = torch.var_mean(z, 1, keepdim=True)
    return (z - mean) / (variance + EPSILON).sqrt(), mean, variance


def with_mixed_style(z: Tensor) -> Tensor:
    content, mean, variance = _parts(z)
    share, partner = (
        torch.rand(len(z), 1).to(z, non_blocking=True),
        torch.randperm(len(z)).to(z.device, non_blocking=True),
    )
    return content * (variance[partner].lerp(variance, share) + EPSILON).sqrt() + mean[partner].lerp(mean, share)


def with_other_content(z: Tensor) -> Tensor:
    content, mean, variance = _parts(z)
    partner = torch.randperm(len(z)).to(z.device, non_blocking=True)
    return content[partner].detach() * (variance + EPSILON).sqrt() + mean


class SagNet(Algorithm):
    def __init__(self, task: Task, weight: float) -> None:
        super().__init__(task)
        self.weight = weight
        self.style_head = task.make_head(self.backbone.width, task.classes)
        self.of_backbone, self.of_head, self.of_style = (
            task.make_optimizer([{"params": list(part.parameters())}])  # as a group, which may be empty
            for part in (self.backbone, self.head, self.style_head)
        )

    def update(self, batch: Batch) -> Terms:
        x, y = batch.x.flatten(0, 1), batch.y.flatten()
        content = self.task.risks(self.head(with_mixed_style(self.features(x))), y)
        descend(content, self.of_backbone, self.of_head)

        with torch.no_grad():
            z = with_other_content(self.features(x))
        style = self.task.risks(self.style_head(z), y)
        descend(style, self.of_style)

        guessing = -self.weight * self.style_head(with_other_content(self.features(x))).log_softmax(1).mean()
        descend(guessing, self.of_backbone)
        return {"loss": content, "style": style, "adversary": guessing}
