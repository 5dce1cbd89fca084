from medda.methods.base import Batch, Losses, Method, Optimisation, Published, Setup
from medda.methods.discriminator import site_adversary
from medda.models.network import Outputs


class DANN(Method):
    """Ganin et al., "Domain-Adversarial Training of Neural Networks"."""

    published = Published(Optimisation(rate=0.01, decay=1e-3, weight_decay=1e-3))
    repeatable_step = True
    weight: float = 1.0
    ramp: float = 1.0

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.adversary = site_adversary(self.network.head.width, 256)

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(self.steps, self.ramp)
        return {"site": self.weight * self.adversary(source.features, target.features, strength)}
