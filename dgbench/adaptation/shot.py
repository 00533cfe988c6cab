"""SHOT (Liang et al., ICML 2020): without the source data, fit the features to the fixed head."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.adaptation.base import Adaptation, Target, features_and_logits
from dgbench.adaptation.ocr_term import OCRTerm
from dgbench.algorithms.base import Algorithm, descend, entropy
from dgbench.errors import require
from dgbench.pipeline.sampler import Sampler
from dgbench.progress import bar
from dgbench.training.evaluate import evaluating, outputs


def pseudo_labels(z: Tensor, logits: Tensor) -> Tensor:
    """The nearest class centroid by cosine. Centroids come from the predictions, then from those labels."""
    z = F.normalize(F.pad(z, (0, 1), value=1.0))
    membership, labels = logits.softmax(1), logits.argmax(1)
    for _ in range(2):
        unused = labels.bincount(minlength=logits.shape[1]) == 0
        labels = (z @ F.normalize(membership.T @ z).T).masked_fill(unused, -torch.inf).argmax(1)
        membership = F.one_hot(labels, logits.shape[1]).to(z.dtype)
    return labels


def information_loss(logits: Tensor) -> Tensor:
    """Low when each prediction is confident and all classes are used."""
    return entropy(logits).mean() - entropy(logits.log_softmax(1).logsumexp(0))


class SHOT(Adaptation):
    def __init__(
        self,
        model: Algorithm,
        steps: int,
        batch_size: int,
        label_weight: float,
        rounds: int,
        ocr: float,
        lambda_0: float,
    ) -> None:
        super().__init__(model)
        self.ocr = OCRTerm(model, ocr, lambda_0)
        require(min(steps, batch_size, rounds) >= 1, "shot's steps, batch_size and rounds must be 1 or more")
        trains = any(weight.requires_grad for weight in model.backbone.parameters())
        require(trains, "adapt=shot trains the backbone, which tune=head rules out")
        self.steps, self.batch_size, self.label_weight, self.rounds = steps, batch_size, label_weight, rounds

    def logits(self, target: Target, sources: Sampler) -> Tensor:
        model = self.model
        model.head.requires_grad_(False)
        optimizer = model.task.make_optimizer(model.backbone.parameters())
        for step in bar(range(self.steps), "adapting"):
            if step % math.ceil(self.steps / self.rounds) == 0:
                with evaluating(model):
                    z = outputs(model.features, target.views.plain_batches, target.rows, target.views.chunk)
                labels = pseudo_labels(z, model.head(z))
            images = target.sample(self.batch_size)
            z, logits = features_and_logits(model, target.augmented(images))
            loss = information_loss(logits) + self.label_weight * F.cross_entropy(logits, labels[images])
            descend(loss + self.ocr(z, target, images, step / self.steps), optimizer)
        return super().logits(target, sources)
