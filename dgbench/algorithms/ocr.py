"""Order-preserving consistency regularization (Jing et al., ICCV 2023).

What a strong view adds to an image's features should say nothing about its class.
"""

from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms, entropy
from dgbench.errors import require


def residual_entropy(head: nn.Module, z_ordinary: Tensor, z_strong: Tensor, lambda_0: float, progress: float) -> Tensor:
    """H, which OCR maximises. It needs no labels. `progress` runs from 0 to 1."""
    share = lambda_0 * (1 - (1 + 10 * progress) ** -0.75)
    return entropy(head((z_strong - share * z_ordinary) / (1 - share))).mean()


class OCR(Algorithm):
    strong_view = True

    def __init__(self, task: Task, weight: float, lambda_0: float) -> None:
        super().__init__(task)
        require(0 <= lambda_0 <= 1, "algorithm.lambda_0 must lie between 0 and 1")
        self.weight, self.lambda_0 = weight, lambda_0

    def loss(self, batch: Batch) -> Terms:
        assert batch.x_strong is not None
        z, z_strong = self.features(batch.x), self.features(batch.x_strong)
        risk = self.task.risks(self.head(z), batch.y).mean()
        h = residual_entropy(self.head, z, z_strong, self.lambda_0, batch.step / self.task.steps)
        return {"loss": risk - self.weight * h, "risk": risk, "entropy": h}
