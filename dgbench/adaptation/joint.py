"""Adaptation with the source data: the algorithm trains on, with a term on the target's images."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.adaptation.base import Adaptation, Target
from dgbench.adaptation.ocr_term import OCRTerm
from dgbench.algorithms.base import Algorithm, descend
from dgbench.backbones.small import dense
from dgbench.errors import require
from dgbench.pipeline.sampler import Batch, Sampler
from dgbench.progress import bar
from dgbench.training.update import train_step


class Joint(Adaptation):
    """The algorithm's own update on the sources, plus the OCR term on the target."""

    def __init__(self, model: Algorithm, steps: int, ocr: float, lambda_0: float) -> None:
        super().__init__(model)
        require(model.trains, "this adaptation goes on training the method, and this method does not train")
        self.steps, self.ocr = steps, OCRTerm(model, ocr, lambda_0)

    def add_gradient(self, batch: Batch, target: Target, progress: float) -> None:
        if self.ocr.weight:
            images = target.sample(self.model.task.batch_size)
            term = self.ocr(self.model.features(target.augmented(images)), target, images, progress)
            torch.as_tensor(term).backward()

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        for step in bar(range(self.steps), "adapting"):
            batch = sources.batch(self.model.task.steps + step, self.model.strong_view)
            train_step(self.model, batch, partial(self.add_gradient, batch, target, step / self.steps))
        return super().logits(target, sources)


def reverse_gradient(z: Tensor, weight: float) -> Tensor:
    """The same values, whose gradient is multiplied by -weight."""
    return z.detach() - weight * (z - z.detach())


class AdversarialJoint(Joint):
    """DANN (Ganin et al., JMLR 2016): a discriminator tells source features from target features."""

    def __init__(self, model: Algorithm, steps: int, weight: float, width: int, ocr: float, lambda_0: float) -> None:
        super().__init__(model, steps, ocr, lambda_0)
        require(width >= 1, "adapt.width must be 1 or more")
        self.weight = weight
        self.discriminator = nn.Sequential(dense([model.backbone.width, width, width]), nn.Linear(width, 2))
        self.optimizer = model.task.make_optimizer(self.discriminator.to(model.backbone.mean.device).parameters())

    def add_gradient(self, batch: Batch, target: Target, progress: float) -> None:
        size = self.model.task.batch_size
        images = target.sample(size)
        # As many source images as target images, taken from all sources in turn.
        z_source = self.model.features(batch.x.transpose(0, 1).flatten(0, 1)[:size])
        z = self.model.features(target.augmented(images))
        ramp = math.tanh(5 * progress)  # the paper's 2 / (1 + exp(-10 p)) - 1
        guesses = self.discriminator(reverse_gradient(torch.cat([z_source, z]), self.weight * ramp))
        is_target = (torch.arange(2 * size, device=z.device) >= size).long()
        loss = F.cross_entropy(guesses, is_target, reduction="none").mean()
        descend(loss + self.ocr(z, target, images, progress), self.optimizer)
