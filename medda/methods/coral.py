from medda.losses import CORAL
from medda.methods.base import Batch, Losses, Method, Optimisation, Published
from medda.models.network import Outputs


class DeepCORAL(Method):
    """Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation"."""

    published = Published(Optimisation(rate=0.003, decay=3e-4))
    repeatable_step = True
    weight: float = 10.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"coral": self.weight * CORAL()(source.features, target.features)}
