"""Heads: from features to logits. `head=NAME` names one, as a function of the features' width and the classes."""

import re
from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.errors import require

CLASS = re.compile(r"\{(class)?\}")


def linear(width: int, classes: Sequence[str]) -> nn.Module:
    return nn.Linear(width, len(classes))


class OneLogit(nn.Linear):
    """For two classes, as in the IRM paper: the first class's logit is 0. Weight decay bears harder on this."""

    def __init__(self, width: int, classes: Sequence[str]) -> None:
        super().__init__(width, 1)
        require(len(classes) == 2, "head=one_logit needs two classes")
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, z: Tensor) -> Tensor:
        return F.pad(super().forward(z), (1, 0))


class TextHead(nn.Linear):
    """A linear layer on unit features. Its rows start as the embeddings of the classes' prompts."""

    def __init__(
        self, width: int, classes: Sequence[str], prompt: str, embed: Callable[[tuple[str, ...]], Tensor] | None
    ) -> None:
        """`embed` is None where the caller brings the weights."""
        super().__init__(width, len(classes), bias=False)
        require(CLASS.search(str(prompt)), "head.prompt needs {} where the class's name goes, as in 'a photo of a {}.'")
        if embed:
            parts = CLASS.split(prompt)[::2]
            self.load_state_dict({"weight": embed(tuple(name.replace("_", " ").join(parts) for name in classes))})

    def forward(self, z: Tensor) -> Tensor:
        return super().forward(F.normalize(z, dim=-1))
