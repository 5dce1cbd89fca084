"""Telling a collapsed model from a sound one, without target labels."""

from collections.abc import Sequence
from typing import NamedTuple

LEAST_SPREAD_RATIO = 0.1
NO_SPREAD = 1e-6
LEAST_AUC_FALL = 0.1
CLEAR_MINORITY_SHARE = 0.1


class Vitals(NamedTuple):
    feature_spread: float
    """The mean distance of the target's features from their centre."""
    logit_spread: float
    minority_share: float
    """The share of the target's predictions that are not the commonest one."""
    source_auc: float | None = None
    source_samples: int = 0


def collapse(now: Vitals, earlier: Sequence[Vitals], unadapted: Vitals | None) -> str | None:
    """How the model has collapsed, if it has, going by its baseline and its own sound past."""
    references = [*earlier, unadapted] if unadapted else earlier

    def has_vanished(sign: str) -> bool:
        widest = max((getattr(vitals, sign) for vitals in references), default=0)
        return bool(getattr(now, sign) < max(NO_SPREAD, LEAST_SPREAD_RATIO * widest))

    if has_vanished("feature_spread"):
        return "the features died"
    if now.source_auc is not None:
        best = max((vitals.source_auc or 0 for vitals in references), default=0)
        if best - now.source_auc > max(LEAST_AUC_FALL, now.source_samples**-0.5):
            return f"source validation AUC fell from {best:.2f} to {now.source_auc:.2f}"
    # One class for everyone may be right where disease is rare. It is a collapse only if the
    # unadapted model saw plenty of others.
    saw_others = unadapted is not None and unadapted.minority_share >= CLEAR_MINORITY_SHARE
    if has_vanished("logit_spread") or (saw_others and now.minority_share == 0):
        return "the target's predictions went constant"
    return None
