"""Deep CORAL (Sun and Saenko, 2016): match the features' means and covariances."""

from torch import Tensor

from dgbench.algorithms.alignment import FeatureAlignment


class CORAL(FeatureAlignment):
    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        return (a.mean(0) - b.mean(0)).square().mean() + (_covariance(a) - _covariance(b)).square().mean()


def _covariance(z: Tensor) -> Tensor:
    centred = z - z.mean(0)
    return centred.T @ (centred / (len(z) - 1))  # Tensor.cov would wait for the device
