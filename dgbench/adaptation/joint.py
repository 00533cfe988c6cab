"""Adaptation with the source data: the algorithm trains on, with a term on the target's images."""

import math

import torch
from torch import Tensor, nn

from dgbench.adaptation.base import Target, WithOCR
from dgbench.algorithms.base import Algorithm
from dgbench.algorithms.dann import Discriminator, reverse_gradient
from dgbench.pipeline.sampler import Batch, Sampler
from dgbench.progress import bar


class Joint(WithOCR):
    """The algorithm's own loss on the sources, plus the OCR term on the target."""

    def __init__(self, model: Algorithm, steps: int, ocr: float, lambda_0: float) -> None:
        super().__init__(model, ocr, lambda_0)
        self.steps = steps
        self.extra = nn.ModuleList()  # trained along with the model

    def target_loss(self, batch: Batch, target: Target, progress: float) -> Tensor | float:
        if not self.ocr:
            return 0.0
        images = target.sample(self.model.task.batch_size)
        return self.ocr_term(self.model.features(target.augmented(images)), target, images, progress)

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        model = self.model
        optimizer = model.task.make_optimizer([*model.parameter_groups(), {"params": list(self.extra.parameters())}])
        for step in bar(range(self.steps), "adapting"):
            batch = sources.batch(model.task.steps + step, model.strong_view)
            optimizer.zero_grad()
            model.backward(batch)
            if isinstance(loss := self.target_loss(batch, target, step / self.steps), Tensor):
                loss.backward()
            optimizer.step()
        return super().logits(target, sources)


class AdversarialJoint(Joint):
    """DANN (Ganin et al., JMLR 2016): a discriminator tells source features from target features."""

    def __init__(self, model: Algorithm, steps: int, weight: float, width: int, ocr: float, lambda_0: float) -> None:
        super().__init__(model, steps, ocr, lambda_0)
        self.weight = weight
        self.extra.append(Discriminator(model.backbone.width, 2, width, depth=2).to(model.head.weight.device))

    def target_loss(self, batch: Batch, target: Target, progress: float) -> Tensor:
        size = self.model.task.batch_size
        images = target.sample(size)
        # As many source images as target images, taken from all sources in turn.
        z_source = self.model.features(batch.x.transpose(0, 1).flatten(0, 1)[:size])
        z = self.model.features(target.augmented(images))
        ramp = math.tanh(5 * progress)  # the paper's 2 / (1 + exp(-10 p)) - 1
        both = reverse_gradient(torch.cat([z_source, z]), self.weight * ramp)
        is_target = (torch.arange(2 * size, device=z.device) >= size).long()
        return self.extra[0](both, is_target).mean() + self.ocr_term(z, target, images, progress)
