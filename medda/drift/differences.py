"""What differs between two sites' images, in words, the likeliest cause first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, ttest_ind_from_stats

from medda.drift.appearance import MEASURES, Appearance, detail_to_noise
from medda.metrics.estimate import ALPHA

LEAST_EFFECT = 0.2
LEAST_DETAIL_TO_NOISE = 0.25
# Blur takes log amplitude in proportion to frequency squared, which is about ten times as high in
# the band that measures noise as in the one that measures sharpness.
NOISE_CHANGE_PER_SHARPNESS_CHANGE = 15


class Wording(NamedTuple):
    lower: str
    higher: str
    quantity: str
    to_shown: Callable[[np.ndarray], np.ndarray]
    least_spread: float
    """Stands in for the spread where images barely vary, so that a trifle is not ranked first."""


def _percent(values: np.ndarray) -> np.ndarray:
    return 100 * values


def _log_to_percent(values: np.ndarray) -> np.ndarray:
    return 100 * np.exp(values)


_TONE = "as from another exposure, window or gamma"
WORDING = {
    "intensity": Wording(
        f"darker, {_TONE}", f"brighter, {_TONE}", "mean intensity, % of range", _percent, 0.01
    ),
    "contrast": Wording(
        "lower in contrast", "higher in contrast", "standard deviation, % of range", _percent, 0.01
    ),
    "saturation": Wording(
        "less colourful", "more colourful", "spread of channels, % of range", _percent, 0.01
    ),
    "warmth": Wording("bluer", "redder", "red minus blue, % of range", _percent, 0.01),
    "noise": Wording("less noisy", "noisier", "noise, % of range", _log_to_percent, 0.1),
    "sharpness": Wording("blurrier", "sharper", "fine detail, % of coarse", _log_to_percent, 0.05),
    "size": Wording("smaller", "larger", "side of an equal square, pixels", np.exp, 0.1),
    "shape": Wording("narrower", "wider", "width over height", np.exp, 0.05),
}


@dataclass(frozen=True)
class Difference:
    name: str
    quantity: str
    source: float
    """The median over patients, as is `target`."""
    target: float
    effect: float
    """Target mean less source mean, in standard deviations between patients."""
    p_value: float
    """Welch's test on patient means, adjusted for the number of measures."""
    differs: bool
    sentence: str


def per_patient(appearance: Appearance, patients: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(appearance.measures, columns=MEASURES)
    return table.assign(detail_to_noise=detail_to_noise(appearance)).groupby(patients).mean()


def as_shown(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each measure in the units of its `quantity`."""
    return {name: WORDING[name].to_shown(table[name].to_numpy()) for name in MEASURES}


def rank_differences(source: pd.DataFrame, target: pd.DataFrame) -> list[Difference]:
    """Compare two `per_patient` tables. Those that differ come first, by the size of the effect."""
    found = _test(source[list(MEASURES)], target[list(MEASURES)])
    found["rank"] = found["effect"].abs()
    found["sentence"] = [_sentence(name, found) for name in MEASURES]

    sharper = target if found.at["sharpness", "change"] > 0 else source
    if sharper["detail_to_noise"].median() < LEAST_DETAIL_TO_NOISE:
        # Detail that is lost in noise is overestimated, so it can show blur but not sharpness.
        found.at["sharpness", "differs"] = False
        found.at["sharpness", "sentence"] = "Noise hides the fine detail that shows sharpness."
    elif _blur_explains_noise(found):
        found.at["sharpness", "rank"] = found.loc[["sharpness", "noise"], "rank"].max() + 1e-9
        found.at["noise", "sentence"] += " The change in sharpness can explain that."

    before, after = as_shown(source), as_shown(target)
    return [
        Difference(
            name,
            WORDING[name].quantity,
            float(np.median(before[name])),
            float(np.median(after[name])),
            row["effect"],
            row["p_value"],
            row["differs"],
            row["sentence"],
        )
        for name, row in found.sort_values(["differs", "rank"], ascending=False).iterrows()
    ]


def _test(source: pd.DataFrame, target: pd.DataFrame) -> pd.DataFrame:
    change = target.mean() - source.mean()
    least = pd.Series({name: WORDING[name].least_spread for name in MEASURES})
    effect = change / np.maximum(np.sqrt((source.var() + target.var()) / 2), least)
    first, second = (
        (side.mean(), side.std() + least / 100, len(side)) for side in (source, target)
    )
    p_value = false_discovery_control(ttest_ind_from_stats(*first, *second, equal_var=False).pvalue)
    differs = (effect.abs() >= LEAST_EFFECT) & (p_value < ALPHA)
    return pd.DataFrame(
        {"change": change, "effect": effect, "p_value": p_value, "differs": differs}
    )


def _sentence(name: str, found: pd.DataFrame) -> str:
    if not found.at[name, "differs"]:
        return f"No clear difference in {name}."
    direction = WORDING[name].higher if found.at[name, "change"] > 0 else WORDING[name].lower
    return f"The target's images are {direction}."


def _blur_explains_noise(found: pd.DataFrame) -> bool:
    """Blur removes noise and sharpening raises it, whereas noise leaves `sharpness` as it is."""
    noise, sharpness = found.loc["noise"], found.loc["sharpness"]
    return bool(
        noise["differs"]
        and sharpness["differs"]
        and 0 < noise["change"] / sharpness["change"] < NOISE_CHANGE_PER_SHARPNESS_CHANGE
    )
