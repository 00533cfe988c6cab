"""Zero-shot CLIP (Radford et al., ICML 2021): the class whose prompt lies nearest to the image. Nothing is trained."""

from dgbench.algorithms.base import Algorithm, Task
from dgbench.errors import require
from dgbench.heads import TextHead


class ZeroShot(Algorithm):
    trains = False

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        require(isinstance(self.head, TextHead), "zeroshot needs head=text")
        self.requires_grad_(False)
