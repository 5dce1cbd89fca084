"""What an image looks like, in a few dozen numbers, and how two sites differ in them.

They need no network. They are taken from the decoded image, because a model's pipeline normalises
intensity and resizes, which hides the very things that tell scanners apart.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from medda.imaging.scan import percentiles
from medda.metrics.estimate import ALPHA

SLICES_MEASURED = 5
MEASURED_TOGETHER = 16
GRID_SIDE = 64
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


class Glance(NamedTuple):
    """As much of a case's slices as is measured."""

    grid: np.ndarray
    """Evenly spaced pixels, for tones and layout."""
    centre: np.ndarray
    """In grey. It is a crop, since resizing would change the noise and the sharpness."""
    shape: tuple[int, int]
    digest: str
    """Of the grid, which tells a copy. Hashing every pixel would take longer than measuring."""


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


def glance_at(pixels: np.ndarray) -> Glance:
    """At slices × channels × rows × columns in 0..1: at a volume, in its central half."""
    count, _, rows, columns = pixels.shape
    if count > 1:
        positions = np.linspace(0.25, 0.75, SLICES_MEASURED) * (count - 1)
        pixels = pixels[np.unique(positions.round().astype(int))]
    row_step, column_step = (max(1, side // GRID_SIDE) for side in (rows, columns))
    top, left = (max(0, (side - DETAIL_SIDE) // 2) for side in (rows, columns))
    centre = pixels[..., top : top + DETAIL_SIDE, left : left + DETAIL_SIDE]
    grid = pixels[..., ::row_step, ::column_step].copy()
    digest = hashlib.sha256(repr((count, rows, columns)).encode() + grid.tobytes()).hexdigest()
    return Glance(grid, _grey(centre), (rows, columns), digest)


def measure(glances: Iterable[Glance]) -> Iterator[Appearance]:
    """Those of one size are measured together, which leaves the interpreter to the decoders."""
    for _, alike in groupby(glances, lambda one: (one.grid.shape, one.shape)):
        while batch := list(islice(alike, MEASURED_TOGETHER)):
            yield from map(Appearance, *_measure_alike(batch))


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


def _measure_alike(glances: Sequence[Glance]) -> Appearance:
    """Each slice is measured, and a case has the mean of its slices."""
    grids, centres, *_ = zip(*glances, strict=True)
    rows, columns = glances[0].shape
    grid, power = np.concatenate(grids), _band_power(np.concatenate(centres))
    grey, noise = _grey(grid), power[:, -1:]
    # White noise adds the same power to every band. Left in, it would pass for sharpness.
    signal = np.maximum(power - noise, 0.01 * noise)
    measures = {
        "intensity": grey.mean(axis=(1, 2)),
        "contrast": grey.std(axis=(1, 2)),
        "saturation": np.ptp(grid, axis=1).mean(axis=(1, 2)),
        "warmth": (grid[:, 0] - grid[:, -1]).mean(axis=(1, 2)),
        "noise": np.log(noise[:, 0]) / 2,
        "sharpness": np.log(signal[:, FINE_BAND] / signal[:, COARSE_BAND]) / 2,
        "size": np.full(len(grid), np.log(rows * columns) / 2),
        "shape": np.full(len(grid), np.log(columns / rows)),
    }
    down, across = map(_cell_weights, grey.shape[1:])
    small = (down @ grey @ across.T).reshape(len(grid), -1)
    small -= small.mean(axis=1, keepdims=True)
    by_slice = (
        np.column_stack([measures[name] for name in MEASURES]),
        percentiles(grey.reshape(len(grid), -1), PERCENTILES, axis=1),
        np.log(power),
        small / small.std(axis=1, keepdims=True).clip(1e-3),
    )
    return Appearance(
        *(one.reshape(len(glances), -1, one.shape[1]).mean(axis=1) for one in by_slice)
    )


def _grey(slices: np.ndarray) -> np.ndarray:
    return np.asarray(slices.mean(axis=1)) if slices.shape[1] > 1 else slices[:, 0].copy()


def _cell_weights(length: int) -> np.ndarray:
    """How much each pixel counts in the mean of each of the layout's cells."""
    edges = np.linspace(0, length, LAYOUT_SIDE + 1)[:, None]
    return np.diff((edges - np.arange(length)).clip(0, 1), axis=0) * LAYOUT_SIDE / length


def _band_power(greys: np.ndarray) -> np.ndarray:
    """Mean power in each band, scaled so that white noise gives its variance in all."""
    window, shares = _bands(*greys.shape[1:])
    centred = greys - greys.mean(axis=(1, 2), keepdims=True)
    centred *= window
    spectra = scipy.fft.rfft2(centred).reshape(len(greys), -1)
    return np.einsum("bf,nf->nb", shares, np.abs(spectra) ** 2).astype(float) + LEAST_POWER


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
