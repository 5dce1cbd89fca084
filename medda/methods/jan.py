from medda.losses import JMMD
from medda.methods.base import Batch, Losses, Optimisation, Published
from medda.methods.kernel import KernelMethod
from medda.models.network import Outputs


class JAN(KernelMethod):
    """Long et al., "Deep Transfer Learning with Joint Adaptation Networks"."""

    published = Published(
        Optimisation(rate=0.003, decay=3e-4, nesterov=True), "normalised", {"unit_length": False}
    )
    weight: float = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        jmmd = JMMD()(self.points(source), self.points(target), source.logits, target.logits)
        return {"jmmd": self.weight * jmmd}
