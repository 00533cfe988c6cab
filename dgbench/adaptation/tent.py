"""Tent (Wang et al., ICLR 2021): lower the predictions' entropy through the normalisation layers' scale and shift."""

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.adaptation.base import Target, features_and_logits
from dgbench.adaptation.ocr_term import OCRTerm
from dgbench.adaptation.online import Online
from dgbench.algorithms.base import Algorithm, descend, entropy
from dgbench.errors import require

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)


class Tent(Online):
    def __init__(self, model: Algorithm, batch_size: int, lr: float, ocr: float, lambda_0: float) -> None:
        super().__init__(model, batch_size)
        self.ocr = OCRTerm(model, ocr, lambda_0)
        model.requires_grad_(False)
        norms = [module for module in model.backbone.modules() if isinstance(module, NORMS)]
        affine = [weight.requires_grad_() for norm in norms for weight in norm.parameters(recurse=False)]
        require(affine, "adapt=tent needs a backbone with normalisation layers")
        self.optimizer = torch.optim.Adam(affine, lr)

    def predict(self, target: Target, images: np.ndarray, progress: float) -> Tensor:
        z, logits = features_and_logits(self.model, target.plain(images))
        descend(entropy(logits).mean() + self.ocr(z, target, images, progress), self.optimizer)
        return logits
