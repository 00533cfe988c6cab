"""CoTTA (Wang et al., CVPR 2022): a student follows its own moving average, and drifts back to the source weights."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.adaptation.base import Target, features_and_logits
from dgbench.adaptation.ocr_term import OCRTerm
from dgbench.adaptation.online import Online
from dgbench.algorithms.base import Algorithm, descend
from dgbench.errors import require

ENOUGH = 0.1  # of the teacher's weights, to have come from the student by the end of the stream


class CoTTA(Online):
    version = 2

    def __init__(
        self,
        model: Algorithm,
        *,
        batch_size: int,
        lr: float,
        decay: float,
        restore: float,
        confidence: float,
        views: int,
        ocr: float,
        lambda_0: float,
    ) -> None:
        super().__init__(model, batch_size)
        self.ocr = OCRTerm(model, ocr, lambda_0)
        require(views >= 1, "adapt.views must be 1 or more")
        require(model.trains, "adapt=cotta needs a method with weights that train; adapt=tent brings its own")
        self.decay, self.restore, self.confidence, self.views = decay, restore, confidence, views
        self.source, self.teacher = copy.deepcopy(model), copy.deepcopy(model)
        self.optimizer = torch.optim.Adam(model.parameters(), lr)

    @torch.no_grad()
    def teach(self, target: Target, images: np.ndarray, x: Tensor) -> Tensor:
        """The teacher's logits, averaged over augmented views where the source model is unsure of the batch."""
        if self.source.predict(x).softmax(1).amax(1).mean() >= self.confidence:
            return self.teacher.predict(x)
        return torch.stack([self.teacher.predict(target.augmented(images)) for _ in range(self.views)]).mean(0)

    def predict(self, target: Target, images: np.ndarray, progress: float) -> Tensor:
        x = target.plain(images)
        taught, (z, logits) = self.teach(target, images, x), features_and_logits(self.model, x)
        descend(F.cross_entropy(logits, taught.softmax(1)) + self.ocr(z, target, images, progress), self.optimizer)
        with torch.no_grad():
            models = (self.model, self.teacher, self.source)
            for student, teacher, source in zip(*(model.parameters() for model in models), strict=True):
                teacher.lerp_(student, 1 - self.decay)
                student.copy_(source.where(torch.rand_like(student) < self.restore, student))
        return taught

    def notes(self, target: Target) -> list[str]:
        if 1 - self.decay ** len(list(target.stream(self.batch_size))) >= ENOUGH:
            return []
        return [
            f"The stream is too short to tell what CoTTA learns, as its teacher moves under {ENOUGH:.0%} of the way"
        ]
