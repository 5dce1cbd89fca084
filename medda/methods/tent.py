from medda.losses import Entropy
from medda.methods.base import Batch, Losses, Needs, Optimisation, Setup, SourceFreeMethod
from medda.models.statistics import batch_norms


class Tent(SourceFreeMethod):
    """Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", run offline."""

    needs = Needs(source=False, batch_norm=True)
    optimisation = Optimisation(decay=0, weight_decay=0, adam=True, backbone_factor=1)
    passes: int = 1
    learning_rate: float = 1e-3

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.network.requires_grad_(False)
        for layer in batch_norms(self.network):
            layer.requires_grad_(True)

    def forward(self, batch: Batch) -> Losses:
        return {"entropy": Entropy()(self.embed(batch.target).logits)}
