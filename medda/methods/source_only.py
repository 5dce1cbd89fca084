import torch.nn.functional as F

from medda.methods.base import Batch, Losses, Method, Needs, gather


class SourceOnly(Method):
    """The baseline. No target image passes through it, so not even its batch norm adapts."""

    needs = Needs(target=False)
    repeatable_step = True

    def forward(self, batch: Batch) -> Losses:
        logits, labels = gather(self.network(batch.source)), gather(batch.labels)
        return {"classification": F.cross_entropy(logits, labels)}
