"""Transfer risk minimisation (Xu and Jaakkola, 2021): a head fitted to one domain should do well on the others.

Each domain Q has a linear head w_Q. With P the others' risks under w_Q, weighted toward the worst, the penalty is the
mean over Q of P - cos_weight * (H^-1 dP/dw_Q) . dL_Q/dw_Q. The first factor is constant, and H is L_Q's Hessian.
"""

import torch
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, errors
from dgbench.errors import require

FIT_STEPS, FIT_LR, SERIES = 30, 0.1, 10


def _inverse_hessian_times(v: Tensor, z: Tensor, p: Tensor) -> Tensor:
    """By the series of (I - H)^i v, for each domain until a sum passes 10. `v` is [domain, class, feature]."""
    total = v
    going = torch.ones_like(v[:, :1, :1])
    for _ in range(SERIES):
        moved = p * (z @ v.mT)
        v = going * (v - (moved - p * moved.sum(-1, keepdim=True)).mT @ z / z.shape[1])
        total = total + v
        going = going * (total.abs().amax((1, 2), keepdim=True) <= 10)
    return total


class TRM(Algorithm):
    weights: Tensor  # [domain, class, feature]
    biases: Tensor  # [domain, 1, class]
    log_shares: Tensor  # [Q, other domain]

    def __init__(self, task: Task, cos_weight: float, anneal_steps: int, eta: float) -> None:
        super().__init__(task)
        require(task.domains_per_step >= 2, "trm needs two source domains or more")
        self.cos_weight, self.eta = cos_weight, eta
        self.anneal_steps = self.full_objective = anneal_steps
        heads = [nn.Linear(self.backbone.width, task.num_classes).requires_grad_(False) for _ in task.domains]
        self.register_buffer("weights", torch.stack([head.weight for head in heads]))
        self.register_buffer("biases", torch.stack([head.bias[None] for head in heads]))
        self.register_buffer("log_shares", torch.zeros(task.num_domains, task.num_domains).fill_diagonal_(-torch.inf))

    @torch.no_grad()
    def fitted(self, z: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        w, b, rate = self.weights[batch.domain], self.biases[batch.domain], FIT_LR / z.shape[1]
        for _ in range(FIT_STEPS):
            error = errors(torch.baddbmm(b, z, w.mT), batch.y)
            w, b = w.baddbmm(error.mT, z, alpha=-rate), b.sub(error.sum(1, keepdim=True), alpha=rate)
        self.weights[batch.domain], self.biases[batch.domain] = w, b
        return w, b

    def loss(self, batch: Batch) -> Terms:
        z, images = self.features(batch.x), batch.y.shape[1]
        risk = self.task.risks(self.head(z), batch.y).mean()
        if batch.step < self.anneal_steps:
            return {"loss": risk}
        w, b = self.fitted(z, batch)
        own, pairs = z @ w.mT + b, (batch.domain[:, None], batch.domain)
        logits, y = torch.einsum("pif,qcf->qpic", z, w) + b[:, None], batch.y.expand(len(z), -1, -1)
        shares = self.log_shares[pairs].softmax(1)
        transfer = shares * self.task.risks(logits, y)
        with torch.no_grad():
            slope = torch.einsum("qpic,pif->qcf", shares[..., None, None] * errors(logits, y), z) / images
            direction = _inverse_hessian_times(slope, z, own.softmax(-1))
            self.log_shares[pairs] += self.eta * transfer
        alignment = (direction * (errors(own, batch.y).mT @ z)).sum() / images
        penalty = (transfer.sum() - self.cos_weight * alignment) / len(z)
        return {"loss": risk + penalty, "risk": risk, "penalty": penalty}
