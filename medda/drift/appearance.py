"""What an image looks like, in a few dozen numbers that need no network.

They are taken from the decoded image, because a model's pipeline normalises intensity and
resizes, which hides the very things that tell scanners apart.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft

SLICES_MEASURED = 5
TONE_SIDE = 256
DETAIL_SIDE = 512
LAYOUT_SIDE = 6
PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
# In cycles per pixel. Anatomy fades with frequency, so the last band holds mostly noise.
BAND_EDGES = (0.03, 0.08, 0.12, 0.22, 0.32, 0.45, 0.71)
COARSE_BAND, FINE_BAND = 0, 2
LEAST_POWER = 1e-10


class Appearance(NamedTuple):
    """Of one case, or of many with each field stacked."""

    measures: np.ndarray
    """In the order of `MEASURES`."""
    tones: np.ndarray
    spectrum: np.ndarray
    """Logarithm of the power in each band."""
    layout: np.ndarray
    """A tiny standardised picture: framing and pose."""


MEASURES = ("intensity", "contrast", "saturation", "warmth", "noise", "sharpness", "size", "shape")


def measure(pixels: np.ndarray) -> Appearance:
    """Describe slices × channels × rows × columns in 0..1: a volume by its central half."""
    positions = np.linspace(0.25, 0.75, SLICES_MEASURED) * (len(pixels) - 1)
    slices = [_measure_slice(pixels[index]) for index in np.unique(positions.round().astype(int))]
    return Appearance(*(np.mean(field, axis=0) for field in zip(*slices, strict=True)))


def stack(appearances: list[Appearance]) -> Appearance:
    return Appearance(*(np.stack(field) for field in zip(*appearances, strict=True)))


def detail_to_noise(appearance: Appearance) -> np.ndarray:
    """The power of the fine detail that `sharpness` rests on, over the noise's."""
    return np.expm1(appearance.spectrum[..., FINE_BAND] - appearance.spectrum[..., -1])


def joint_features(source: Appearance, target: Appearance) -> np.ndarray:
    """Standardised features, source rows first, in which each kind of evidence weighs the same.

    Size and shape are left out: they would give a site away, and no model sees them.
    """
    measures, *others = (np.concatenate(pair) for pair in zip(source, target, strict=True))
    colour, detail = np.split(measures[:, : MEASURES.index("size")], [MEASURES.index("noise")], 1)
    blocks = []
    for block in (colour, detail, *others):
        scaled = (block - block.mean(axis=0)) / np.maximum(block.std(axis=0), 1e-3)
        blocks.append(scaled / np.sqrt(block.shape[1]))
    return np.hstack(blocks)


def _measure_slice(image: np.ndarray) -> Appearance:
    rows, columns = image.shape[1:]
    sparse = image[:, :: max(1, rows // TONE_SIDE), :: max(1, columns // TONE_SIDE)]
    grey = sparse.mean(axis=0)
    power = _band_power(_centre(image).mean(axis=0))
    # White noise adds the same power to every band. Left in, it would pass for sharpness.
    signal = np.maximum(power - power[-1], 0.01 * power[-1])
    measures = {
        "intensity": grey.mean(),
        "contrast": grey.std(),
        "saturation": np.ptp(sparse, axis=0).mean(),
        "warmth": (sparse[0] - sparse[-1]).mean(),
        "noise": np.log(power[-1]) / 2,
        "sharpness": np.log(signal[FINE_BAND] / signal[COARSE_BAND]) / 2,
        "size": np.log(rows * columns) / 2,
        "shape": np.log(columns / rows),
    }
    small = np.asarray(Image.fromarray(grey).resize((LAYOUT_SIDE,) * 2, Image.Resampling.BOX))
    return Appearance(
        np.array([measures[name] for name in MEASURES]),
        np.percentile(grey, PERCENTILES),
        np.log(power),
        (small - small.mean()).ravel() / max(small.std(), 1e-3),
    )


def _centre(image: np.ndarray) -> np.ndarray:
    """A crop, since resizing would change the noise and the sharpness."""
    top, left = (max(0, (side - DETAIL_SIDE) // 2) for side in image.shape[1:])
    return image[:, top : top + DETAIL_SIDE, left : left + DETAIL_SIDE]


def _band_power(grey: np.ndarray) -> np.ndarray:
    """Mean power in each band, scaled so that white noise gives its variance in all."""
    window, band_of, sizes = _bands(*grey.shape)
    power = np.abs(fft.rfft2((grey - grey.mean()) * window)) ** 2
    totals = np.bincount(band_of, power.ravel(), len(sizes))
    return (totals / sizes)[1 : len(BAND_EDGES)] + LEAST_POWER


@lru_cache(maxsize=8)
def _bands(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A window that keeps the image's edges out of the spectrum, and each frequency's band."""
    window = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1])
    frequency = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))
    band_of = np.digitize(frequency.ravel(), BAND_EDGES)
    sizes = np.bincount(band_of, minlength=len(BAND_EDGES)).clip(min=1)
    return (window / np.linalg.norm(window)).astype(np.float32), band_of, sizes
