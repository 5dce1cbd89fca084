from medda import losses
from medda.methods.base import Batch, Losses, Method, Optimisation, Published
from medda.models.network import Outputs


class MCC(Method):
    """Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation"."""

    published = Published(
        Optimisation(rate=0.005, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    repeatable_step = True
    weight: float = 1.0
    temperature: float = 2.5

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"confusion": self.weight * losses.MCC(self.temperature)(target.logits)}
