"""All that a method knows of its run. The target is not part of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench import heads
from dgbench.backbones.wrapper import Backbone
from dgbench.keys import Recipe


def risks(logits: Tensor, y: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """The mean cross-entropy over images: [domain] from [domain, image, class], or a scalar from [image, class]."""
    each = F.cross_entropy(logits.flatten(0, -2), y.flatten(), reduction="none", label_smoothing=label_smoothing)
    return each.view_as(y).mean(-1)


@dataclass(frozen=True, kw_only=True)
class Task(Recipe):
    backbone: Backbone
    classes: list[str]
    domains: list[str]  # the sources; batch.domain says which a batch has
    num_images: int = 0  # every batch.index is below this
    most_domains: int | None = None  # in a batch
    make_head: Callable[[int, Sequence[str]], nn.Module] = heads.linear

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def num_domains(self) -> int:
        return len(self.domains)

    @property
    def domains_per_step(self) -> int:
        return min(self.num_domains, self.most_domains or self.num_domains)

    def risks(self, logits: Tensor, y: Tensor) -> Tensor:
        """With the run's label smoothing."""
        return risks(logits, y, self.label_smoothing)

    def make_optimizer(
        self,
        parameters: Iterable[Any],
        lr: float | None = None,
        weight_decay: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> torch.optim.Optimizer:
        """Of the run's kind, and by default with its rate and decay. SGD has no use for `betas`."""
        options: dict[str, Any] = {
            "lr": self.lr if lr is None else lr,
            "weight_decay": self.weight_decay if weight_decay is None else weight_decay,
            "fused": True,
        }
        if self.optimizer == "sgd":
            return torch.optim.SGD(parameters, momentum=self.momentum, nesterov=self.nesterov, **options)
        kind = torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam
        return kind(parameters, betas=betas, **options)
