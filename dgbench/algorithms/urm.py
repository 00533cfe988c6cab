"""Uniform risk minimisation (Krishnamachari et al., TMLR 2024): features should pass for uniform noise."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, descend
from dgbench.errors import require

WIDTH = 100
OUTPUTS = {"tanh": (torch.tanh, -1), "relu": (torch.relu, 0)}  # with the low end of the noise, whose high end is 1


class URM(Algorithm):
    def __init__(self, task: Task, weight: float, depth: int, output: str, lr_d: float) -> None:
        super().__init__(task)
        require(output in OUTPUTS, "algorithm.output must be tanh or relu")
        self.weight, (self.squash, self.low) = weight, OUTPUTS[output]
        self.optimizer = task.make_optimizer(self.parameters())
        self.discriminator = nn.Sequential()
        for inputs in [self.backbone.width] + [WIDTH] * depth:
            self.discriminator.extend([nn.Linear(inputs, WIDTH), nn.LeakyReLU()])
        self.discriminator.append(nn.Linear(WIDTH, 1))  # the logit of noise
        self.adversary = task.make_optimizer(self.discriminator.parameters(), lr_d)

    def features(self, x: Tensor) -> Tensor:
        return self.squash(super().features(x))

    def update(self, batch: Batch) -> Terms:
        z = self.features(batch.x).flatten(0, 1)
        risk = self.task.risks(self.head(z), batch.y.flatten())
        descend(loss := risk - self.weight * F.logsigmoid(self.discriminator(z)).mean(), self.optimizer)
        noise = self.low + (1 - self.low) * torch.rand(z.shape, dtype=z.dtype, device=z.device)
        real, fake = self.discriminator(noise), self.discriminator(z.detach())
        descend(d := -F.logsigmoid(real).mean() - self.weight * F.logsigmoid(-fake).mean(), self.adversary)
        return {"loss": loss, "risk": risk, "discriminator": d}
