from medda.losses import MKMMD
from medda.methods.base import Batch, Losses
from medda.methods.kernel import KernelMethod
from medda.models.network import Outputs


class DAN(KernelMethod):
    """Long et al., "Learning Transferable Features with Deep Adaptation Networks"."""

    weight: float = 0.5

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"mmd": self.weight * MKMMD()(self.points(source), self.points(target))}
