"""Labels that can be told without looking at the anatomy."""

from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from medda.settings import Settings
from medda.tables.units import connect, link_equal

FOLDS = 5
LEAST_AUC = 0.6
FALSE_ALARM_RATE = 0.005
"""For each feature, shared between its classes."""
COMMON_SIZE = 10
"""Images that must share an exact size for it to count as a kind of its own."""
SIZE_BANDS = 8


class Shortcut(Settings):
    """How well one fact about an image predicts its label."""

    feature: str
    label: str
    """The class that it most surely tells from the rest."""
    auc: float
    predicts: bool


def find_shortcuts(rows: pd.DataFrame) -> tuple[Shortcut, ...]:
    """Score each feature that varies among the labelled rows that have it."""
    if not sets_name_classes_differently(rows):
        return _score_features(rows)
    scored = [one for _, in_set in rows.groupby("set") for one in _score_features(in_set)]
    weakest_first = sorted(scored, key=lambda one: (one.predicts, one.auc))
    return tuple({one.feature: one for one in weakest_first}.values())


def sets_name_classes_differently(rows: pd.DataFrame) -> bool:
    """If so, the set tells `normal` from `no pneumonia`, which is no shortcut.

    A set of one class, or of only some of the others' classes, may well be one.
    """
    named = [set(labels) - {""} for _, labels in rows.groupby("set")["label"]]
    pairs = combinations([classes for classes in named if len(classes) > 1], 2)
    return any(first - second and second - first for first, second in pairs)


def _score_features(rows: pd.DataFrame) -> tuple[Shortcut, ...]:
    rows = rows[rows["label"] != ""].reset_index(drop=True)
    features = {
        "site": rows["site"].mask(rows["site"] == "", rows["set"]),
        "scanner": rows["scanner"],
        "view": rows["view"],
        "image size": _size_kinds(rows),
    }
    units = connect(len(rows), [link_equal(rows[["person"]]), link_equal(rows[["picture"]])])
    scored = []
    for name, values in features.items():
        known = (values != "").to_numpy()
        kinds, labels = values[known], rows["label"][known]
        if kinds.nunique() > 1 and labels.nunique() > 1:
            scored.append(_most_predictable(name, kinds.factorize()[0], labels, units[known]))
    return tuple(filter(None, scored))


def _size_kinds(rows: pd.DataFrame) -> pd.Series:
    """A common size marks a device. Where images were cropped one by one, the area still tells."""
    exact = rows.groupby(["height", "width"]).ngroup()
    band = np.ceil((rows["height"] * rows["width"]).rank(pct=True) * SIZE_BANDS)
    return exact.where(exact.map(exact.value_counts()) >= COMMON_SIZE, -band)


def _most_predictable(
    feature: str, kinds: np.ndarray, labels: pd.Series, units: np.ndarray
) -> Shortcut | None:
    codes, classes = labels.factorize(sort=True)
    margin_in_errors = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / len(classes))
    units_of_class = pd.Series(units).groupby(codes).nunique()
    candidates = []
    for code, positives in units_of_class[units_of_class >= FOLDS].items():
        is_class = codes == code
        auc = _held_out_auc(kinds, is_class, units % FOLDS)
        # Mann and Whitney's standard error under chance, counting patients and not images.
        negatives = len(np.unique(units[~is_class]))
        error = np.sqrt((positives + negatives + 1) / (12 * positives * negatives))
        surely = auc - margin_in_errors * error
        candidates.append((auc >= LEAST_AUC and surely > 0.5, round(surely, 9), code, auc))
    if not candidates:
        return None
    predicts, _, code, auc = max(candidates)
    return Shortcut(feature=feature, label=classes[code], auc=round(auc, 3), predicts=predicts)


def _held_out_auc(kinds: np.ndarray, is_class: np.ndarray, folds: np.ndarray) -> float:
    """Score each image by how common the class is in its kind, going by the other folds."""
    wins = comparisons = 0.0
    for fold in range(FOLDS):
        held = folds == fold
        if held.all():
            break
        totals = np.bincount(kinds[~held], minlength=kinds.max() + 1)
        hits = np.bincount(kinds[~held], is_class[~held], minlength=len(totals))
        shares = (hits + is_class[~held].mean()) / (totals + 1)
        positive, negative = shares[kinds[held & is_class]], shares[kinds[held & ~is_class]]
        negative.sort()
        below, up_to = negative.searchsorted(positive), negative.searchsorted(positive, "right")
        wins += float((below + up_to).sum()) / 2
        comparisons += len(positive) * len(negative)
    return wins / comparisons if comparisons else 0.5
