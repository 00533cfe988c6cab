"""Test-time adaptation: each batch is predicted as it arrives, before anything is learned from it."""

import numpy as np
import torch
from torch import Tensor

from dgbench.adaptation.base import Adaptation, Target
from dgbench.algorithms.base import Algorithm
from dgbench.backbones.wrapper import batch_norms
from dgbench.errors import require
from dgbench.pipeline.sampler import Sampler
from dgbench.progress import bar


class Online(Adaptation):
    """Batch norm uses each batch's own statistics."""

    def __init__(self, model: Algorithm, batch_size: int) -> None:
        super().__init__(model)
        require(batch_size >= 2, "adapt.batch_size must be 2 or more")
        self.batch_size = batch_size
        model.eval()
        for norm in batch_norms(model):
            norm.running_mean = norm.running_var = None

    def predict(self, target: Target, images: np.ndarray, progress: float) -> Tensor:
        raise NotImplementedError

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        batches = list(target.stream(self.batch_size))
        steps = bar(enumerate(batches), "adapting", total=len(batches))
        return torch.cat([self.predict(target, images, step / len(batches)).detach() for step, images in steps])


class BatchStatistics(Online):
    """Nothing else changes (Schneider et al., NeurIPS 2020)."""

    def __init__(self, model: Algorithm, batch_size: int) -> None:
        super().__init__(model, batch_size)
        require(batch_norms(model), "adapt=bn needs a backbone with batch norm")

    @torch.no_grad()
    def predict(self, target: Target, images: np.ndarray, progress: float) -> Tensor:
        return self.model.predict(target.plain(images))
