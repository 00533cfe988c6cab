"""CausIRL (Chevalley et al., 2022): two random mixtures of the domains should look alike to CORAL."""

from dgbench.algorithms.alignment import MixtureAlignment
from dgbench.algorithms.coral import CORAL


class CausIRLCORAL(MixtureAlignment, CORAL):
    pass
