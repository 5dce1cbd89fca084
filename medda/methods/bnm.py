from medda import losses
from medda.methods.base import Batch, Losses, Method, Optimisation, Published
from medda.models.network import Outputs


class BNM(Method):
    """Cui et al., "Towards Discriminability and Diversity: Batch Nuclear-norm Maximization"."""

    published = Published(Optimisation(rate=0.001, decay=3e-4))
    weight: float = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"nuclear_norm": self.weight * losses.BNM()(target.logits)}
