"""A scanner raises or lowers everyone's scores, and so does another prevalence.

Without labels the two can only be weighed. The scores are moved towards those that the expected
prevalence would give, and the further, the more unlike the sites look in other respects. The
move is bounded, so a model that tells the classes well apart keeps its decisions if the
expectation is wrong. Where the scores fall into two clear groups, those say more than any
expectation, and the threshold goes between them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logit, logsumexp, softmax

from medda.models.model import Model
from medda.runs.card import ModelCard

# With two classes, the log odds move by the pull × their deviation over the target's cases
# × (the expected share − the mean probability).
PULL_OF_GAP = 8
STATED_PULL = 4
STATED_PULL_OF_GAP = 30
USUAL_GAP = 0.3  # Between real hospitals. It stands in where the gap cannot be measured.
HEDGE = 0.7
"""Of a stated prevalence's log odds. Understating a rare disease loses its cases, and overstating
it costs little."""

CLEAR_GROUPS = (0.68, 0.8)
"""Shares of the scores' variance between two groups, from not trusted to fully. Halving one bell
curve gives 0.64."""
LEAST_GROUP = 5
BANDWIDTH = 0.2  # Of the scores' deviation.


def scanner_offset(
    card: ModelCard, logits: np.ndarray, gap: float, stated: Sequence[float] | None
) -> np.ndarray:
    """What to add to the calibrated logits of the target's cases.

    `gap` is `Evidence.scanner_gap`. Unless shares are `stated`, even ones are expected, which is
    the guess that is never far off.
    """
    count = len(card.classes)
    shares = np.full(count, 1 / count) if stated is None else np.array(stated)
    scores, pull, clarity = even_logits(card, logits), PULL_OF_GAP * gap, 0.0
    if card.labels.thresholded:
        shares, log_odds = softmax(HEDGE * np.log(shares)), np.diff(scores)[:, 0]
        clarity = _two_groups(log_odds, log_odds.mean())[1]
    if stated is not None:
        pull = STATED_PULL * (1 - clarity) + STATED_PULL_OF_GAP * (gap or USUAL_GAP)
    differences = scores - scores.mean(axis=1, keepdims=True)
    pull *= np.sqrt(2 * differences.var(axis=0).sum() / (count - 1))
    offset = _towards(shares, scores + np.log(shares), pull) if pull else np.zeros(count)
    for finding in card.labels.thresholded:
        contrast = 2 * np.eye(count)[finding] - 1
        offset[finding] -= _between_groups((scores + offset) @ contrast, offset @ contrast)
    return offset


def even_logits(card: ModelCard, logits: np.ndarray) -> np.ndarray:
    """Calibrated as if all classes were equally common. Youden's threshold is where they meet."""
    even = logits / card.calibration.temperature + card.calibration.bias - np.log(card.prevalence)
    for finding in card.labels.thresholded if card.decision.rule == "youden" else ():
        even[:, finding] -= logit(card.decision.threshold) - logit(card.prevalence[finding])
    return even


def _towards(shares: np.ndarray, scores: np.ndarray, pull: float) -> np.ndarray:
    def loss_and_gradient(offset: np.ndarray) -> tuple[float, np.ndarray]:
        misfit = logsumexp(scores + offset, axis=1).mean() - shares @ offset
        surplus = softmax(scores + offset, axis=1).mean(axis=0) - shares
        return misfit + offset @ offset / pull, surplus + 2 * offset / pull

    return minimize(loss_and_gradient, np.zeros_like(shares), jac=True, tol=1e-10).x


def _two_groups(log_odds: np.ndarray, middle: float) -> tuple[np.ndarray, float]:
    """By 2-means from that point: the higher group, and from 0 to 1 how clearly they part."""
    for _ in range(20):
        is_high = log_odds > middle
        if min(is_high.sum(), (~is_high).sum()) < LEAST_GROUP:
            return is_high, 0
        low, high = log_odds[~is_high].mean(), log_odds[is_high].mean()
        middle = (low + high) / 2
    between = is_high.var() * (high - low) ** 2 / log_odds.var()
    return is_high, float(np.interp(between, CLEAR_GROUPS, (0, 1)))


def _between_groups(log_odds: np.ndarray, unmoved: float) -> float:
    """Towards the point as many deviations from each of two groups, as far as they are trusted.

    The boundary is at zero, and was at `unmoved` before the pull.
    """
    is_high, clarity = _two_groups(log_odds, 0)
    if not clarity:
        return 0
    low, high = log_odds[~is_high].mean(), log_odds[is_high].mean()
    if not (low < 0 < high or low < unmoved < high):  # One class, as two devices show it.
        return 0
    below, above = (log_odds[group].std() + 1e-9 for group in (~is_high, is_high))
    point = low + (high - low) * below / (below + above)
    # A large, broad group draws that point into itself, so stop where the scores are thinnest.
    way = np.linspace(0, point * clarity, 21)
    distances = (way[:, None] - log_odds) / (BANDWIDTH * log_odds.std())
    return float(way[logsumexp(-(distances**2) / 2, axis=1).argmin()])


@torch.no_grad()
def with_offset(model: Model, offset: np.ndarray, method: str) -> Model:
    """The offset goes into the last bias, so every export has it."""
    network = model.network.copy()
    bias = network.head.last_layer.bias
    bias.add_(torch.from_numpy(offset * model.card.logit_calibration[0]).to(bias))
    return model.with_last_layer_of(network, method)
