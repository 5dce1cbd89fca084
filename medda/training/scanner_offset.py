"""A scanner raises or lowers everyone's scores, and so does another prevalence.

Without labels the two can only be weighed. The scores are moved towards those that the expected
prevalence would give, and the further, the more unlike the sites look in other respects. The
move is bounded, so a model that tells the classes well apart keeps its decisions if the
expectation is wrong.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from medda.models.model import Model
from medda.runs.card import ModelCard

# With two classes, the log odds move by the pull × their deviation over the target's cases
# × (the expected share − the mean probability).
PULL_OF_GAP = 8
STATED_PULL = 1.5
STATED_PULL_OF_GAP = 14
USUAL_GAP = 0.3  # Between real hospitals. It stands in where the gap cannot be measured.


def scanner_offset(
    card: ModelCard, logits: np.ndarray, gap: float, stated: Sequence[float] | None
) -> np.ndarray:
    """What to add to the calibrated logits of the target's cases.

    `gap` is `Evidence.scanner_gap`. Unless shares are `stated`, even ones are expected, which is
    the guess that is never far off.
    """
    count = len(card.classes)
    shares = np.full(count, 1 / count) if stated is None else np.array(stated)
    pull = PULL_OF_GAP * gap
    if stated is not None:
        pull = STATED_PULL + STATED_PULL_OF_GAP * (gap or USUAL_GAP)
    calibration = card.at_prevalence(shares).calibration
    scores = logits / calibration.temperature + calibration.bias
    differences = scores - scores.mean(axis=1, keepdims=True)
    pull *= np.sqrt(2 * differences.var(axis=0).sum() / (count - 1))
    if pull == 0:
        return np.zeros(count)

    def loss_and_gradient(offset: np.ndarray) -> tuple[float, np.ndarray]:
        misfit = logsumexp(scores + offset, axis=1).mean() - shares @ offset
        surplus = softmax(scores + offset, axis=1).mean(axis=0) - shares
        return misfit + offset @ offset / pull, surplus + 2 * offset / pull

    return minimize(loss_and_gradient, np.zeros(count), jac=True, tol=1e-10).x


@torch.no_grad()
def with_offset(model: Model, offset: np.ndarray, method: str) -> Model:
    """The offset goes into the last bias, so every export has it."""
    network = model.network.copy()
    bias = network.head.last_layer.bias
    bias.add_(torch.from_numpy(offset * model.card.calibration.temperature).to(bias))
    return model.with_last_layer_of(network, method)
