"""Domain-adversarial training (Ganin et al., JMLR 2016).

A discriminator learns to tell the domains' features apart, and the backbone learns to defeat it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, risks
from dgbench.backbones.small import dense
from dgbench.errors import require


def reverse_gradient(z: Tensor, weight: float) -> Tensor:
    """The same values, whose gradient is multiplied by -weight."""
    return z.detach() - weight * (z - z.detach())


class Discriminator(nn.Module):
    def __init__(self, features: int, domains: int, width: int, depth: int) -> None:
        super().__init__()
        require(width >= 1 and depth >= 1, "a discriminator's width and depth must be 1 or more")
        self.net = nn.Sequential(dense([features] + [width] * depth), nn.Linear(width, domains))

    def forward(self, z: Tensor, domain: Tensor) -> Tensor:
        """Each image's cross-entropy for its domain."""
        return F.cross_entropy(self.net(z), domain, reduction="none")


class DANN(Algorithm):
    def __init__(self, task: Task, weight: float, width: int, depth: int) -> None:
        super().__init__(task)
        require(task.num_domains >= 2, "a domain discriminator needs two source domains or more")
        self.weight = weight
        self.discriminator = Discriminator(self.backbone.width, task.num_domains, width, depth)

    def domain_loss(self, z: Tensor, y: Tensor, domain: Tensor) -> Tensor:
        return self.discriminator(z, domain).mean()

    def loss(self, batch: Batch) -> Terms:
        z = self.features(batch.x)
        risk = risks(self.head(z), batch.y).mean()
        domain = torch.arange(len(z), device=z.device)[:, None].expand_as(batch.y)
        adversary = self.domain_loss(
            reverse_gradient(z, self.weight).flatten(0, 1), batch.y.flatten(), domain.flatten()
        )
        return {"loss": risk + adversary, "risk": risk, "discriminator": adversary}
