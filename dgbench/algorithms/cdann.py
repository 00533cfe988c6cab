"""Class-conditional DANN (Li et al., ECCV 2018): the discriminator is told the class, and all classes count alike."""

from torch import Tensor, nn

from dgbench.algorithms.base import Task
from dgbench.algorithms.dann import DANN


class CDANN(DANN):
    def __init__(self, task: Task, weight: float, width: int, depth: int) -> None:
        super().__init__(task, weight, width, depth)
        self.class_embedding = nn.Embedding(task.num_classes, self.backbone.width)

    def domain_loss(self, z: Tensor, y: Tensor, domain: Tensor) -> Tensor:
        rarity = 1 / (y[:, None] == y).sum(1).to(z.dtype)
        return (self.discriminator(z + self.class_embedding(y), domain) * rarity).sum() / rarity.sum()
