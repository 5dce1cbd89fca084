from torch import nn

from medda.losses import DomainAdversarial

# The reference code of several adversarial methods ramps over this many steps, however long
# the run.
RAMP_STEPS = 1000


def site_adversary(inputs: int, width: int) -> DomainAdversarial:
    """A discriminator of two hidden layers, behind a gradient reversal."""
    return DomainAdversarial(
        nn.Sequential(
            *(nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            *(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            nn.Linear(width, 1),
        )
    )
