"""Which patients to label. Nothing here knows a label."""

from typing import NamedTuple

import numpy as np

BAND_EDGES = ((), (0.3,), (0.15, 0.45))
"""Where one, two or three bands divide the patients of a decision, from the least sure on."""
RARE_BAND_EDGES = ((), (0.8,), (0.6, 0.9))
"""The same where most flagged patients lie near the threshold. Disease is then likely to be rare,
and to be found among the surest."""
LEAST_IN_A_STRATUM = 8


class Draw(NamedTuple):
    chosen: np.ndarray
    """Patients in reading order. However early the reading stops, the strata are evenly served."""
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
    groups = _strata(decisions, sureness, positive, count)
    groups = [groups[place] for place in rng.permutation(len(groups))]
    sizes = np.array([len(group) for group in groups])
    takes = _shares(sizes, count)
    chosen = [
        group[np.argsort(lots[group])[:take]] for group, take in zip(groups, takes, strict=True)
    ]
    turns = np.concatenate([(np.arange(take) + rng.random(take)) / take for take in takes])
    order = np.argsort(turns)
    return Draw(np.concatenate(chosen)[order], np.repeat(range(len(groups)), takes)[order], sizes)


def _strata(
    decisions: np.ndarray, sureness: np.ndarray, positive: int | None, count: int
) -> list[np.ndarray]:
    kinds = np.unique(decisions)
    if count < 2 * len(kinds):
        return [np.arange(len(decisions))]
    bands = np.clip(count // (len(kinds) * LEAST_IN_A_STRATUM), 1, len(BAND_EDGES))
    by_sureness = np.argsort(sureness, kind="stable")
    groups = []
    for kind in kinds:
        members = by_sureness[decisions[by_sureness] == kind]
        least, middle, most = sureness[members[[0, len(members) // 2, -1]]]
        is_rare = kind == positive and middle - least < most - middle
        edges = (RARE_BAND_EDGES if is_rare else BAND_EDGES)[bands - 1]
        groups += np.split(members, np.multiply(edges, len(members)).astype(int))
    return [group for group in groups if len(group)]


def _shares(sizes: np.ndarray, count: int) -> np.ndarray:
    """Equal ones. What a small stratum cannot fill goes to the others."""
    takes = np.zeros(len(sizes), int)
    for done, stratum in enumerate(np.argsort(sizes)):
        takes[stratum] = min(sizes[stratum], (count - takes.sum()) // (len(sizes) - done))
    return takes


def pick_for_training(patients: int, count: int, seed: int) -> np.ndarray:
    """At random. On real sites, doubtful and diverse patients (CLUE) taught a model no more."""
    return np.random.default_rng([seed, 1]).permutation(patients)[:count]
