"""Conditional CAD (Ruan et al., ICLR 2022): an image picks among the others of its class."""

from torch import Tensor

from dgbench.algorithms.cad import CAD


class CondCAD(CAD):
    def candidates(self, y: Tensor) -> Tensor:
        return super().candidates(y) & (y[:, None] == y)
