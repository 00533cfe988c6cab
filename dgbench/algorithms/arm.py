"""Adaptive risk minimisation (Zhang et al., NeurIPS 2021): images are classified in the context of their domain.

A small network maps each image to one channel. Its mean over `support` images of a domain is a fourth input channel.
"""

import torch
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.backbones.wrapper import Backbone
from dgbench.errors import require


class ARM(Algorithm):
    def __init__(self, task: Task, support: int, width: int) -> None:
        super().__init__(task)
        require(min(support, width) >= 1, "algorithm.support and algorithm.width must be 1 or more")
        self.support, backbone = support, self.backbone
        mean, std = backbone.mean.cpu(), backbone.std.cpu()
        backbone.add_input_channel()
        net = nn.Sequential()
        for inputs in (3, width):
            net.extend([nn.Conv2d(inputs, width, 5, padding=2), nn.BatchNorm2d(width), nn.ReLU()])
        net.extend([nn.Conv2d(width, 1, 5, padding=2), nn.Flatten()])
        self.context = Backbone(net, backbone.input_shape, mean, std)
        self.context.call = backbone.call  # in the same precision

    def features(self, x: Tensor) -> Tensor:
        """`x` is [..., image, 3, height, width], where the images are of one domain."""
        maps = self.context(x.flatten(0, -4)).view(*x.shape[:-3], 1, *x.shape[-2:])
        contexts = [group.mean(-4, keepdim=True).expand_as(group) for group in maps.split(self.support, -4)]
        return super().features(torch.cat([x, torch.cat(contexts, -4)], -3))

    def predict(self, x: Tensor) -> Tensor:
        """Defined here to ask for batches of one domain."""
        return self(x)

    def loss(self, batch: Batch) -> Terms:
        return {"loss": self.task.risks(self(batch.x), batch.y).mean()}
