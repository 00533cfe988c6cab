"""ADRMX (Demirel et al., 2023): an image's features are an invariant part plus a domain part.

A second backbone gives the domain part. The invariant part must name the class and hide the domain from a
discriminator. With the domain part of another image of its class added back, it must still name the class.
"""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench import heads
from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, by_class, descend, domain_labels
from dgbench.algorithms.dann import discriminator, is_networks_turn
from dgbench.backbones.small import dense
from dgbench.errors import require

BETAS, TEMPERATURE, EPSILON = (0.5, 0.9), 0.07, 1e-5


def _narrowing(width: int, outputs: int) -> nn.Module:
    return dense([width, max(2, width // 2), last := max(2, width // 4)]).append(nn.Linear(last, outputs))


def contrast(z: Tensor, y: Tensor) -> Tensor:
    """The supervised contrastive loss (Khosla et al., NeurIPS 2020), with the constants of ADRMX's authors."""
    z, others = F.normalize(z, dim=1), ~torch.eye(len(y), dtype=torch.bool, device=y.device)
    closeness, alike = (z @ z.T / TEMPERATURE).exp() * others / 2, others & (y[:, None] == y)
    log_p = (closeness / (closeness.sum(1, keepdim=True) + EPSILON) + EPSILON).log()
    return -((log_p * alike).sum(1) / alike.sum(1).clamp_min(1)).sum() / (alike.any(1).sum() + 1)


class ADRMX(Algorithm):
    def __init__(
        self,
        task: Task,
        *,
        contrast_weight: float,
        domain_weight: float,
        remix_weight: float,
        weight: float,
        width: int,
        depth: int,
        d_steps: int,
    ) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "a domain discriminator needs two source domains or more")
        require(min(width, depth, d_steps) >= 1, "a discriminator's width, depth and d_steps must be 1 or more")
        self.contrast_weight, self.domain_weight, self.remix_weight = contrast_weight, domain_weight, remix_weight
        self.weight, self.d_steps, features = weight, d_steps, self.backbone.width
        if task.make_head is heads.linear:
            self.head = _narrowing(features, task.num_classes)
        self.domain_backbone = copy.deepcopy(self.backbone)
        self.invariant_head = _narrowing(features, task.num_classes)
        self.domain_head = _narrowing(features, task.num_domains)
        self.optimizer = task.make_optimizer(self.parameters(), weight_decay=0, betas=BETAS)
        self.discriminator = discriminator(features, width, depth, 0, task.num_domains)
        self.adversary = task.make_optimizer(self.discriminator.parameters(), weight_decay=0, betas=BETAS)

    def remixed(self, invariant: Tensor, of_domain: Tensor, y: Tensor) -> Tensor:
        """The mean over classes of the loss of one random pair. A class without a pair counts as 0."""
        order = by_class(y, torch.rand(len(y), device=y.device))
        y, logits = y[order], self.head(invariant[order] + of_domain[order.roll(-1)])
        opens_a_pair = (y != F.pad(y[:-1], (1, 0), value=-1)) & (y == F.pad(y[1:], (0, 1), value=-1))
        return (self.task.risks(logits[:, None], y[:, None]) * opens_a_pair).sum() / self.task.num_classes

    def update(self, batch: Batch) -> Terms:
        x, y, domain = batch.x.flatten(0, 1), batch.y.flatten(), domain_labels(batch)
        networks_turn = is_networks_turn(batch.step, self.d_steps)
        with torch.set_grad_enabled(networks_turn):
            z, of_domain = self.features(x), self.dropout(self.domain_backbone(x))
        d = F.cross_entropy(self.discriminator(invariant := z - of_domain), domain, reduction="none").mean()
        if not networks_turn:
            descend(d, self.adversary)
            return {"discriminator": d}
        risk = self.task.risks(self.head(z), y)
        loss = (
            risk
            + self.task.risks(self.invariant_head(invariant), y)
            + self.domain_weight * F.cross_entropy(self.domain_head(of_domain), domain, reduction="none").mean()
            + self.remix_weight * self.remixed(invariant, of_domain, y)
            + self.contrast_weight * (contrast(z, y) + contrast(invariant, y))
            - self.weight * d
        )
        descend(loss, self.optimizer)
        return {"loss": loss, "risk": risk}
