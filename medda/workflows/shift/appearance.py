"""What an image looks like, in a few dozen numbers, and how two sites differ in them.

They need no network. They are taken from the decoded image, because a model's pipeline normalises
intensity and resizes, which hides the very things that tell scanners apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from PIL import Image

from medda.imaging.scan import percentiles
from medda.metrics.estimate import ALPHA

SLICES_MEASURED = 5
TONE_SIDE = 256
DETAIL_SIDE = 512
LAYOUT_SIDE = 6
PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
# In cycles per pixel. Anatomy fades with frequency, so the last band holds mostly noise.
BAND_EDGES = (0.03, 0.08, 0.12, 0.22, 0.32, 0.45, 0.71)
COARSE_BAND, FINE_BAND = 0, 2
LEAST_POWER = 1e-10

LEAST_EFFECT = 0.2
LEAST_DETAIL_TO_NOISE = 0.25
# Blur takes log amplitude in proportion to frequency squared, which is about ten times as high in
# the band that measures noise as in the one that measures sharpness.
NOISE_CHANGE_PER_SHARPNESS_CHANGE = 15


class Measure(NamedTuple):
    """How one number is put to the reader."""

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
MEASURES = {
    "intensity": Measure(
        f"darker, {_TONE}", f"brighter, {_TONE}", "mean intensity, % of range", _percent, 0.01
    ),
    "contrast": Measure(
        "lower in contrast", "higher in contrast", "standard deviation, % of range", _percent, 0.01
    ),
    "saturation": Measure(
        "less colourful", "more colourful", "spread of channels, % of range", _percent, 0.01
    ),
    "warmth": Measure("bluer", "redder", "red minus blue, % of range", _percent, 0.01),
    "noise": Measure("less noisy", "noisier", "noise, % of range", _log_to_percent, 0.1),
    "sharpness": Measure("blurrier", "sharper", "fine detail, % of coarse", _log_to_percent, 0.05),
    "size": Measure("smaller", "larger", "side of an equal square, pixels", np.exp, 0.1),
    "shape": Measure("narrower", "wider", "width over height", np.exp, 0.05),
}


class Appearance(NamedTuple):
    """Of one case, or of many with each field stacked."""

    measures: np.ndarray
    """In the order of `MEASURES`."""
    tones: np.ndarray
    spectrum: np.ndarray
    """Logarithm of the power in each band."""
    layout: np.ndarray
    """A tiny standardised picture: framing and pose."""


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


def measure(pixels: np.ndarray) -> Appearance:
    """Describe slices × channels × rows × columns in 0..1: a volume by its central half."""
    if len(pixels) == 1:
        return _measure_slice(pixels[0])
    positions = np.linspace(0.25, 0.75, SLICES_MEASURED) * (len(pixels) - 1)
    slices = [_measure_slice(pixels[index]) for index in np.unique(positions.round().astype(int))]
    return Appearance(*(np.mean(field, axis=0) for field in zip(*slices, strict=True)))


def stack(appearances: list[Appearance]) -> Appearance:
    return Appearance(*(np.stack(field) for field in zip(*appearances, strict=True)))


def joint_features(source: Appearance, target: Appearance) -> tuple[np.ndarray, np.ndarray]:
    """Both sites' standardised features, and which rows are the target's.

    Each kind of evidence weighs the same. Size and shape are left out: they would give a site away,
    and no model sees them.
    """
    measures, *others = (np.concatenate(pair) for pair in zip(source, target, strict=True))
    colour, detail, _ = np.split(measures, [list(MEASURES).index(n) for n in ("noise", "size")], 1)
    blocks = []
    for block in (colour, detail, *others):
        scaled = (block - block.mean(axis=0)) / np.maximum(block.std(axis=0), 1e-3)
        blocks.append(scaled / np.sqrt(block.shape[1]))
    return np.hstack(blocks), np.arange(len(measures)) >= len(source.measures)


def per_patient(appearance: Appearance, patients: np.ndarray) -> pd.DataFrame:
    """Each patient's mean measures, and the power of their fine detail over the noise's."""
    table = pd.DataFrame(appearance.measures, columns=list(MEASURES))
    detail_to_noise = np.expm1(appearance.spectrum[:, FINE_BAND] - appearance.spectrum[:, -1])
    return table.assign(detail_to_noise=detail_to_noise).groupby(patients).mean()


def as_shown(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each measure in the units of its `quantity`."""
    return {name: MEASURES[name].to_shown(table[name].to_numpy()) for name in MEASURES}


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
            MEASURES[name].quantity,
            float(np.median(before[name])),
            float(np.median(after[name])),
            row["effect"],
            row["p_value"],
            row["differs"],
            row["sentence"],
        )
        for name, row in found.sort_values(["differs", "rank"], ascending=False).iterrows()
    ]


def _measure_slice(image: np.ndarray) -> Appearance:
    rows, columns = image.shape[1:]
    sparse = image[:, :: max(1, rows // TONE_SIDE), :: max(1, columns // TONE_SIDE)]
    grey, is_colour = _grey(sparse), len(image) > 1
    power = _band_power(grey if sparse.shape == image.shape else _grey(_centre(image)))
    # White noise adds the same power to every band. Left in, it would pass for sharpness.
    signal = np.maximum(power - power[-1], 0.01 * power[-1])
    measures = {
        "intensity": grey.mean(),
        "contrast": grey.std(),
        "saturation": np.ptp(sparse, axis=0).mean() if is_colour else 0,
        "warmth": (sparse[0] - sparse[-1]).mean() if is_colour else 0,
        "noise": np.log(power[-1]) / 2,
        "sharpness": np.log(signal[FINE_BAND] / signal[COARSE_BAND]) / 2,
        "size": np.log(rows * columns) / 2,
        "shape": np.log(columns / rows),
    }
    small = np.asarray(Image.fromarray(grey).resize((LAYOUT_SIDE,) * 2, Image.Resampling.BOX))
    return Appearance(
        np.array([measures[name] for name in MEASURES]),
        percentiles(grey, PERCENTILES),
        np.log(power),
        (small - small.mean()).ravel() / max(small.std(), 1e-3),
    )


def _grey(image: np.ndarray) -> np.ndarray:
    return (image[0] + image[1] + image[2]) / 3 if len(image) > 1 else image[0].copy()


def _centre(image: np.ndarray) -> np.ndarray:
    """A crop, since resizing would change the noise and the sharpness."""
    top, left = (max(0, (side - DETAIL_SIDE) // 2) for side in image.shape[1:])
    return image[:, top : top + DETAIL_SIDE, left : left + DETAIL_SIDE]


def _band_power(grey: np.ndarray) -> np.ndarray:
    """Mean power in each band, scaled so that white noise gives its variance in all."""
    window, shares = _bands(*grey.shape)
    spectrum = scipy.fft.rfft2((grey - grey.mean()) * window).ravel()
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    return np.einsum("bf,f->b", shares, power).astype(float) + LEAST_POWER


@lru_cache(maxsize=8)
def _bands(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A window that keeps the image's edges out of the spectrum, and each band's weights."""
    window = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1])
    frequency = np.hypot(scipy.fft.fftfreq(rows)[:, None], scipy.fft.rfftfreq(columns))
    is_in = np.digitize(frequency.ravel(), BAND_EDGES) == np.arange(1, len(BAND_EDGES))[:, None]
    shares = is_in / is_in.sum(axis=1, keepdims=True).clip(min=1)
    return (window / np.linalg.norm(window)).astype(np.float32), shares.astype(np.float32)


def _test(source: pd.DataFrame, target: pd.DataFrame) -> pd.DataFrame:
    change = target.mean() - source.mean()
    least = pd.Series({name: MEASURES[name].least_spread for name in MEASURES})
    effect = change / np.maximum(np.sqrt((source.var() + target.var()) / 2), least)
    first, second = (
        (side.mean(), side.std() + least / 100, len(side)) for side in (source, target)
    )
    p_value = scipy.stats.false_discovery_control(
        scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=False).pvalue
    )
    differs = (effect.abs() >= LEAST_EFFECT) & (p_value < ALPHA)
    return pd.DataFrame(
        {"change": change, "effect": effect, "p_value": p_value, "differs": differs}
    )


def _sentence(name: str, found: pd.DataFrame) -> str:
    if not found.at[name, "differs"]:
        return f"No clear difference in {name}."
    direction = MEASURES[name].higher if found.at[name, "change"] > 0 else MEASURES[name].lower
    return f"The target's images are {direction}."


def _blur_explains_noise(found: pd.DataFrame) -> bool:
    """Blur removes noise and sharpening raises it, whereas noise leaves `sharpness` as it is."""
    noise, sharpness = found.loc["noise"], found.loc["sharpness"]
    return bool(
        noise["differs"]
        and sharpness["differs"]
        and 0 < noise["change"] / sharpness["change"] < NOISE_CHANGE_PER_SHARPNESS_CHANGE
    )
