"""OCR's term on target images, which any adaptation can add to its loss."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dgbench.adaptation.base import Target
from dgbench.algorithms.base import Algorithm
from dgbench.algorithms.ocr import residual_entropy
from dgbench.errors import require


@dataclass(frozen=True)
class OCRTerm:
    model: Algorithm
    weight: float
    lambda_0: float

    def __post_init__(self) -> None:
        require(0 <= self.lambda_0 <= 1, "adapt.lambda_0 must lie between 0 and 1")

    def __call__(self, z: Tensor, target: Target, images: np.ndarray, progress: float) -> Tensor | float:
        if not self.weight:
            return 0.0
        z_strong = self.model.features(target.strong(images))
        return -self.weight * residual_entropy(self.model.head, z, z_strong, self.lambda_0, progress)
