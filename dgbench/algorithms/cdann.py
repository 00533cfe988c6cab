"""Class-conditional DANN (Li et al., ECCV 2018): the discriminator is told the class, and all classes count alike."""

from torch import Tensor, nn

from dgbench.algorithms.dann import DANN


class CDANN(DANN):
    def adversarial_parameters(self) -> list[nn.Parameter]:
        self.class_embedding = nn.Embedding(self.task.num_classes, self.backbone.width)
        return [*super().adversarial_parameters(), *self.class_embedding.parameters()]

    def evidence(self, z: Tensor, y: Tensor) -> Tensor:
        return z + self.class_embedding(y)

    def shares(self, y: Tensor) -> Tensor:
        return 1 / ((y[:, None] == y).sum(1) * self.task.num_classes).to(self.class_embedding.weight.dtype)
