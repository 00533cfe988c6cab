"""CausIRL (Chevalley et al., 2022): two random mixtures of the domains should look alike to MMD."""

from dgbench.algorithms.alignment import MixtureAlignment
from dgbench.algorithms.mmd import MMD


class CausIRLMMD(MixtureAlignment, MMD):
    pass
