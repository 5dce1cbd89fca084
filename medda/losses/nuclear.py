"""Losses on ‖P‖*, the sum of the singular values of a batch's softmax rows P.

It is large when predictions are both confident and spread over the classes.
"""

import torch
from torch import Tensor, nn

from medda.losses.guards import guarded, require_batches, require_paired


class BNM(nn.Module):
    """Batch nuclear-norm maximisation: −‖P‖* / min(m, C).

    Cui et al., "Towards Discriminability and Diversity: Batch Nuclear-norm Maximization under
    Label Insufficient Situations".

    Shapes: `logits` m×C.
    """

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        return -_singular_values(logits).mean()


class NuclearWasserstein(nn.Module):
    """The discrepancy W = (‖P_S‖* − ‖P_T‖*) / m.

    Chen et al., "Reusing the Task-specific Classifier as a Discriminator: Discriminator-free
    Adversarial Domain Adaptation" (DALN). To train as it does, minimise −W of logits computed
    from `reverse_gradient(features, strength)`: the classifier raises W and the features lower it.

    Shapes: `source_logits` and `target_logits` m×C.
    """

    @guarded
    def forward(self, source_logits: Tensor, target_logits: Tensor) -> Tensor:
        require_batches(source_logits=source_logits, target_logits=target_logits)
        require_paired(source_logits=source_logits, target_logits=target_logits)
        gap = _singular_values(source_logits) - _singular_values(target_logits)
        return gap.sum() / len(target_logits)


def _singular_values(logits: Tensor) -> Tensor:
    # The decomposition raises on NaN; `guarded` puts the NaN back into the loss.
    return torch.linalg.svdvals(logits.softmax(1).nan_to_num())
