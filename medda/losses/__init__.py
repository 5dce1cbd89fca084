"""Domain adaptation losses on plain tensors, for any training loop.

Each computes in at least float32, even under autocast, and never waits for the device (a
singular value decomposition aside). A non-finite input gives a NaN loss, so one check of the
total, at whatever interval suits the loop, notices divergence.
"""

from medda.losses.adversarial import DomainAdversarial, ramp, reverse_gradient
from medda.losses.mmd import CMMD, JMMD, LMMD, MKMMD, FindingsLMMD
from medda.losses.moments import CORAL, LinearMMD
from medda.losses.predictions import (
    BNM,
    MCC,
    Entropy,
    InformationLoss,
    NuclearWasserstein,
    PrevalenceDivergence,
    SelfRefinement,
)

__all__ = [
    "BNM",
    "CMMD",
    "CORAL",
    "JMMD",
    "LMMD",
    "MCC",
    "MKMMD",
    "DomainAdversarial",
    "Entropy",
    "FindingsLMMD",
    "InformationLoss",
    "LinearMMD",
    "NuclearWasserstein",
    "PrevalenceDivergence",
    "SelfRefinement",
    "ramp",
    "reverse_gradient",
]
