"""MixStyle (Zhou et al., ICLR 2021): in early stages, blend each image's channel statistics with another image's."""

import torch
from torch import Tensor
from torch.distributions import Beta

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


def mix_style(x: Tensor, partner: Tensor, share: Tensor) -> Tensor:
    """`x` is [image, channel, height, width]. Each image keeps `share` of its own mean and deviation."""
    values = x.detach().to(share.dtype)
    mean = values.mean((2, 3), keepdim=True)
    std = ((values - mean).square_().sum((2, 3), keepdim=True) / (x[0, 0].numel() - 1) + 1e-6).sqrt()
    share = share.view(-1, 1, 1, 1)
    scale = std[partner].lerp(std, share) / std
    return torch.addcmul(mean[partner].lerp(mean, share) - mean * scale, x, scale).to(x.dtype)


def _positions(shape: torch.Size) -> int:
    """Of one image's feature map, or of its [token, channel]."""
    return shape[0] if len(shape) == 2 else shape[1:].numel()


class MixStyle(Algorithm):
    def __init__(self, task: Task, probability: float, alpha: float, stages: int) -> None:
        """It acts after that many stages, counted from the one that follows the stem."""
        super().__init__(task)
        shapes = self.backbone.stage_shapes[1 : stages + 1]
        require(
            len(shapes) == stages > 0 and all(_positions(shape) > 1 for shape in shapes),
            f"mixstyle needs a trainable backbone with feature maps or tokens in {stages} stages after the stem",
        )
        require(alpha > 0 and 0 <= probability <= 1, "mixstyle needs alpha above 0 and a probability from 0 to 1")
        self.probability, self.share, self.stages = probability, Beta(float(alpha), float(alpha)), stages

    def restyle(self, stage: int, x: Tensor) -> Tensor:
        if not 1 <= stage <= self.stages or torch.rand(()) >= self.probability:
            return x
        partner, share = torch.randperm(len(x)), self.share.sample((len(x),))
        partner, share = partner.to(x.device, non_blocking=True), share.to(x.device, non_blocking=True)
        return mix_style(x, partner, share) if x.ndim == 4 else mix_style(x.mT[..., None], partner, share)[..., 0].mT

    def loss(self, batch: Batch) -> Terms:
        with self.backbone.hooked(self.restyle):
            return {"loss": self.task.risks(self(batch.x), batch.y).mean()}
