import torch.nn.functional as F

from medda.methods.base import Batch, Losses, Method, Needs


class SourceOnly(Method):
    """The baseline. No target image passes through it, so not even its batch norm adapts."""

    needs = Needs(target=False)
    repeatable_step = True

    def forward(self, batch: Batch) -> Losses:
        return {"classification": F.cross_entropy(self.network(batch.source), batch.labels)}
