"""CoTTA (Wang et al., CVPR 2022): a student follows its own moving average, and drifts back to the source weights."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.adaptation.base import Target, descend
from dgbench.adaptation.online import Online
from dgbench.algorithms.base import Algorithm
from dgbench.errors import require


class CoTTA(Online):
    def __init__(
        self,
        model: Algorithm,
        batch_size: int,
        decay: float,
        restore: float,
        confidence: float,
        views: int,
        ocr: float,
        lambda_0: float,
    ) -> None:
        super().__init__(model, batch_size, ocr, lambda_0)
        require(views >= 1, "adapt.views must be 1 or more")
        self.decay, self.restore, self.confidence, self.views = decay, restore, confidence, views
        self.source, self.teacher = copy.deepcopy(model), copy.deepcopy(model)
        self.optimizer = model.task.make_optimizer(model.parameter_groups())

    @torch.no_grad()
    def teach(self, target: Target, images: np.ndarray, x: Tensor) -> Tensor:
        """The teacher's logits, averaged over augmented views where the source model is unsure of the batch."""
        if self.source(x).softmax(1).amax(1).mean() >= self.confidence:
            return self.teacher(x)
        return torch.stack([self.teacher(target.augmented(images)) for _ in range(self.views)]).mean(0)

    def predict(self, target: Target, images: np.ndarray, progress: float) -> Tensor:
        x = target.plain(images)
        taught, z = self.teach(target, images, x), self.model.features(x)
        loss = F.cross_entropy(self.model.head(z), taught.softmax(1))
        descend(self.optimizer, loss + self.ocr_term(z, target, images, progress))
        with torch.no_grad():
            models = (self.model, self.teacher, self.source)
            for student, teacher, source in zip(*(model.parameters() for model in models), strict=True):
                teacher.lerp_(student, 1 - self.decay)
                student.copy_(source.where(torch.rand_like(student) < self.restore, student))
        return taught
