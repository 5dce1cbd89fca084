"""What the methods that make the target's predictions surer share, for classes and findings."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from medda import losses
from medda.findings import Findings
from medda.label_space import LabelSpace
from medda.runs.card import ModelCard
from medda.training.loop import Losses


def mean_over_problems(labels: LabelSpace, loss: Callable[..., Tensor], *logits: Tensor) -> Tensor:
    """A loss on classes' logits. Each finding is two classes to it."""
    return torch.stack([loss(*map(one.logits_of, logits)) for one in labels.problems]).mean()


class PrevalenceAnchor(nn.Module):
    """Keeps each finding as common as the user has stated, or else as it was at the source.

    Classes need none: their diversity terms and remixed batches serve.
    """

    temperature: Tensor
    bias: Tensor
    expected: Tensor

    def __init__(
        self, labels: LabelSpace, stated: Sequence[float] | None, card: ModelCard | None
    ) -> None:
        """With a `card`, the logits are that model's. Otherwise they are being trained."""
        super().__init__()
        self.is_needed = isinstance(labels, Findings)
        if not isinstance(labels, Findings):
            return
        if card:
            temperature, bias = card.at_source_prevalence().logit_calibration
        else:
            temperature, bias = np.ones(len(labels)), np.array(labels.log_odds)
        usual = np.array(card.source.prevalence) if card else expit(labels.log_odds)
        expected = usual if stated is None else np.where(np.isnan(stated), usual, stated)
        bias = bias + logit(expected) - logit(usual)
        for name, values in {
            "temperature": temperature,
            "bias": bias,
            "expected": expected,
        }.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def forward(self, logits: Tensor) -> Losses:
        if not self.is_needed:
            return {}
        calibrated = logits / self.temperature + self.bias
        return {"prevalence": losses.PrevalenceDivergence()(calibrated, self.expected)}
