"""Domain-adversarial training (Ganin et al., JMLR 2016), by the procedure behind DomainBed's published row.

D is the loss of a discriminator that names an image's domain, plus a penalty on its slope. For `d_steps` steps the
discriminator minimises D, and then for one the network minimises the risk - weight * D.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, descend, domain_labels
from dgbench.errors import require


def discriminator(inputs: int, width: int, depth: int, dropout: float, domains: int) -> nn.Sequential:
    net = nn.Sequential()
    for before in [inputs] + [width] * (depth - 1):
        net.extend([nn.Linear(before, width), nn.Dropout(dropout), nn.ReLU()])
    return net.append(nn.Linear(width, domains))


def is_networks_turn(step: int, d_steps: int) -> bool:
    return (step + 1) % (d_steps + 1) == d_steps


class DANN(Algorithm):
    version = 2

    def __init__(
        self,
        task: Task,
        *,
        weight: float,
        width: int,
        depth: int,
        dropout: float,
        d_steps: int,
        grad_penalty: float,
        beta1: float,
        lr_d: float,
        weight_decay_d: float,
    ) -> None:
        super().__init__(task)
        require(task.num_domains >= 2, "a domain discriminator needs two source domains or more")
        require(min(width, depth, d_steps) >= 1, "a discriminator's width, depth and d_steps must be 1 or more")
        self.weight, self.d_steps, self.grad_penalty = weight, d_steps, grad_penalty
        self.optimizer = task.make_optimizer(self.parameters(), betas=(beta1, 0.9))
        self.discriminator = discriminator(self.backbone.width, width, depth, dropout, task.num_domains)
        self.adversary = task.make_optimizer(self.adversarial_parameters(), lr_d, weight_decay_d, (beta1, 0.9))

    def adversarial_parameters(self) -> list[nn.Parameter]:
        """Called once, so a subclass may make further ones here."""
        return list(self.discriminator.parameters())

    def evidence(self, z: Tensor, y: Tensor) -> Tensor:
        """What the discriminator is shown."""
        return z

    def shares(self, y: Tensor) -> Tensor | float:
        """How much each image counts in D."""
        return 1 / len(y)

    def domain_loss(self, z: Tensor, y: Tensor, domain: Tensor) -> Tensor:
        shown = self.evidence(z, y).requires_grad_()
        each = F.cross_entropy(self.discriminator(shown), domain, reduction="none")
        loss = (self.shares(y) * each).sum()
        if self.grad_penalty:
            (slope,) = torch.autograd.grad(each.sum(), shown, create_graph=True)
            loss = loss + self.grad_penalty * slope.square().sum(1).mean()
        return loss

    def update(self, batch: Batch) -> Terms:
        y, domain = batch.y.flatten(), domain_labels(batch)
        networks_turn = is_networks_turn(batch.step, self.d_steps)
        with torch.set_grad_enabled(networks_turn):
            z = self.features(batch.x).flatten(0, 1)
        d = self.domain_loss(z, y, domain)
        if not networks_turn:
            descend(d, self.adversary)
            return {"discriminator": d}
        risk = self.task.risks(self.head(z), y)
        descend(loss := risk - self.weight * d, self.optimizer)
        return {"loss": loss, "risk": risk}
