"""CLIPood (Shu et al., ICML 2023): tune the image tower under the fixed text head, with a margin between classes.

For an image of class y with unit features f, the logit of class c is scale * (f - margin * t_y) . t_c.
"""

import torch.nn.functional as F

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require
from dgbench.heads import TextHead


class CLIPood(Algorithm):
    head: TextHead

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task)
        require(isinstance(self.head, TextHead), "clipood needs head=text")
        self.margin = margin
        if any(weight.requires_grad for weight in self.backbone.parameters()):  # or else the head is all there is
            self.head.requires_grad_(False)

    def loss(self, batch: Batch) -> Terms:
        scaled = self.head.weight.detach()
        logits = self(batch.x) - self.margin * F.normalize(scaled)[batch.y] @ scaled.T
        return {"loss": self.task.risks(logits, batch.y).mean()}
