from medda.losses import CMMD, InformationLoss
from medda.methods.base import Batch, Losses
from medda.methods.kernel import KernelMethod
from medda.models.network import Outputs


class DCAN(KernelMethod):
    """Ge et al., "Unsupervised Domain Adaptation via Deep Conditional Adaptation Network"."""

    weight: float = 1.0
    confidence: float = 0.95

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        cmmd = CMMD(threshold=self.confidence)(
            self.points(source), self.points(target), batch.labels, target.logits
        )
        information = InformationLoss(epsilon=0)(target.logits)
        return {"cmmd": 0.1 * self.weight * cmmd, "information": 0.2 * self.weight * information}
