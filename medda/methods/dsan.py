from medda.losses import LMMD
from medda.methods.base import Batch, Losses
from medda.methods.kernel import KernelMethod
from medda.models.network import Outputs


class DSAN(KernelMethod):
    """Zhu et al., "Deep Subdomain Adaptation Network for Image Classification"."""

    weight: float = 0.5
    ramp: float = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        lmmd = LMMD()(self.points(source), self.points(target), batch.labels, target.logits)
        return {"lmmd": self.weight * batch.ramp(self.steps, self.ramp) * lmmd}
