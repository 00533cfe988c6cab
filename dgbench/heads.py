"""Heads: from features to logits. `head=NAME` names one, as a function of the features' width and the classes."""

import re
from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.errors import require

CLASS = re.compile(r"\{(class)?\}")


def linear(width: int, classes: Sequence[str]) -> nn.Module:
    return nn.Linear(width, len(classes))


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
