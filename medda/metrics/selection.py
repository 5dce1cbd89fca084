"""Which patients to label. Nothing here knows a label."""

from typing import NamedTuple

import numpy as np


class Bands(NamedTuple):
    """How the patients of one decision are divided, from the least sure on."""

    edges: tuple[float, ...]
    rates: tuple[float, ...]
    """How often each band's patients are drawn, beside other patients."""


BANDS = (Bands((), (1,)), Bands((0.2,), (2, 1)), Bands((0.15, 0.45), (2, 1, 1)))
"""Wrong decisions gather near the threshold. But the AUC suffers most from the errors that the
model is sure of, which can lie anywhere: at more unequal rates it would be known less well than
from a random sample."""
RARE_BANDS = (Bands((), (1,)), Bands((0.8,), (1, 2)), Bands((0.6, 0.9), (1, 1, 3)))
"""For flagged patients of whom most lie near the threshold. Disease is then likely to be rare,
and to be found among the surest."""
LABELS_FOR_A_BAND = 8
LEAST_IN_A_STRATUM = 4


class Draw(NamedTuple):
    chosen: np.ndarray
    """Patients in reading order. However early the reading stops, each stratum has its share."""
    strata: np.ndarray
    """Of the chosen. Their numbers say nothing about scores."""
    sizes: np.ndarray
    """All the patients in each stratum."""


def pick_for_testing(
    decisions: np.ndarray, sureness: np.ndarray, positive: int | None, count: int, seed: int
) -> Draw:
    """A stratified random sample, with more of the patients on whom the model is likely to err.

    `sureness` is how far each patient's score lies from another decision.
    """
    rng = np.random.default_rng(seed)
    lots = rng.random(len(decisions))  # The same for any count, so a longer list extends a shorter.
    strata = _strata(decisions, sureness, positive, count)
    groups, rates = zip(*(strata[place] for place in rng.permutation(len(strata))), strict=True)
    sizes = np.array([len(group) for group in groups])
    takes = _shares(sizes, np.array(rates), count)
    chosen = [
        group[np.argsort(lots[group])[:take]] for group, take in zip(groups, takes, strict=True)
    ]
    turns = np.concatenate([(np.arange(take) + rng.random(take)) / take for take in takes])
    order = np.argsort(turns)
    return Draw(np.concatenate(chosen)[order], np.repeat(range(len(groups)), takes)[order], sizes)


def _strata(
    decisions: np.ndarray, sureness: np.ndarray, positive: int | None, count: int
) -> list[tuple[np.ndarray, float]]:
    """The patients of each, and their rate."""
    kinds = np.unique(decisions)
    if count < 2 * len(kinds):
        return [(np.arange(len(decisions)), 1)]
    bands = np.clip(count // (len(kinds) * LABELS_FOR_A_BAND), 1, len(BANDS))
    by_sureness = np.argsort(sureness, kind="stable")
    strata: list[tuple[np.ndarray, float]] = []
    for kind in kinds:
        members = by_sureness[decisions[by_sureness] == kind]
        least, middle, most = sureness[members[[0, len(members) // 2, -1]]]
        is_rare = kind == positive and middle - least < most - middle
        edges, rates = (RARE_BANDS if is_rare else BANDS)[bands - 1]
        groups = np.split(members, np.multiply(edges, len(members)).astype(int))
        strata += zip(groups, rates, strict=True)
    return [(group, rate) for group, rate in strata if len(group)]


def _shares(sizes: np.ndarray, rates: np.ndarray, count: int) -> np.ndarray:
    """A few for each stratum, then by size times rate. A larger count takes none away (Webster)."""
    most = np.minimum(sizes, count)
    stratum, held = np.repeat(range(len(sizes)), most), np.concatenate([*map(np.arange, most)])
    turns = np.where(
        held < LEAST_IN_A_STRATUM,
        held - LEAST_IN_A_STRATUM,
        (held + 0.5) / (sizes * rates)[stratum],
    )
    return np.bincount(stratum[np.argsort(turns, kind="stable")[:count]], minlength=len(sizes))


def pick_for_training(patients: int, count: int, seed: int) -> np.ndarray:
    """At random. On real sites, doubtful and diverse patients (CLUE) taught a model no more."""
    return np.random.default_rng([seed, 1]).permutation(patients)[:count]
