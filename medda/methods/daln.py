from medda.losses import NuclearWasserstein, reverse_gradient
from medda.methods.base import Batch, Losses, Method, Optimisation, Published
from medda.methods.discriminator import RAMP_STEPS
from medda.models.network import Outputs


class DALN(Method):
    """Chen et al., "Reusing the Task-specific Classifier as a Discriminator"."""

    published = Published(
        Optimisation(rate=0.005, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    weight: float = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS)
        logits = (
            self.network.head.classifier(reverse_gradient(site.features, strength))
            for site in (source, target)
        )
        return {"discrepancy": -self.weight * NuclearWasserstein()(*logits)}
