"""Showing the source's MR images as the target's scanner would have taken them.

What noise and coarse pixels do to a small lesion cannot be undone afterwards: smoothing the noise
makes specks look like lesions. So a network has to learn its task on such images.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from medda.models.inputs import PixelStore
from medda.models.statistics import spread_sample
from medda.models.translators import band_amplitudes

RESOLUTIONS = (1, 0.85, 0.7, 0.6, 0.5, 0.4)
MOST_NOISE = 0.2
SHADING = 0.25
"""The deviation of the log gain across an image. Coils differ, so it is drawn and not measured."""
MEASURED_IMAGES = 128
FINE_BANDS = 10
"""Two and a half octaves. Coarser ones hold the anatomy."""
LEAST_GAP = 0.125
"""Between the sites' log amplitudes. Two samples of one site differ by up to 0.08."""
MOST_UNEXPLAINED = 0.75


@dataclass(frozen=True)
class Scanner:
    resolution: float
    """The share of an image's rows, and of its columns, that it measures."""
    noise: float
    """Rician, as a share of the range."""

    def __str__(self) -> str:
        return f"{self.resolution:.0%} of the resolution and noise of {self.noise:.1%}"

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        side = round(self.resolution * images.shape[-1])
        coarse = F.interpolate(images, (side, side), mode="bilinear", antialias=True)
        real, imaginary = self.noise * _normal(rng, 2, *coarse.shape)
        has_signal = F.max_pool2d(coarse, 3, 1, 1) > 0  # Margins and stripped skulls stay empty.
        measured = torch.hypot(coarse + real, imaginary) * has_signal
        enlarged = F.interpolate(measured, images.shape[-2:], mode="bilinear")
        return (255 * enlarged.clamp(0, 1)).round() / 255  # In smooth images, that is noise too.


class SimulatedImages:
    """Each case has a coil of its own and each image its noise, the same whenever it is taken."""

    def __init__(self, images: PixelStore, scanner: Scanner, cases: int) -> None:
        """Any after the first so many `cases` are the target's own, and stay as they are."""
        self._images, self._scanner, self._cases = images, scanner, cases
        self.case_of, self.keys = images.case_of, list(images.keys)
        self.keys[:cases] = (_digest(f"{key} {scanner!r}") for key in self.keys[:cases])
        self.fingerprint = _digest(" ".join(self.keys))

    def __len__(self) -> int:
        return len(self._images)

    def take(self, samples: np.ndarray, /) -> np.ndarray:
        images = _take(self._images, samples)
        for image, sample in zip(images.split(1), samples, strict=True):
            if (case := self.case_of[sample]) >= self._cases:
                continue
            seed, place = int(self.keys[case], 16), sample - np.searchsorted(self.case_of, case)
            gains = SHADING * _normal(np.random.default_rng(seed), 1, 1, 3, 3)
            coil = F.interpolate(gains, image.shape[-2:], mode="bilinear", align_corners=True)
            # A scan is scaled by its brightest tissue, which lies where the coil is strong.
            shaded = image * (coil - coil.mean() - coil.std()).exp()
            image.copy_(self._scanner(shaded, np.random.default_rng([seed, place + 1])))
        return (255 * images).round().byte().numpy()


def likeliest_scanner(source: PixelStore, target: PixelStore) -> Scanner | None:
    """That which gives the source the target's fine detail. None if it has that already, or if no
    worse scanner explains the difference."""
    ours, theirs = (
        _take(one, spread_sample(len(one), MEASURED_IMAGES)) for one in (source, target)
    )
    wanted = _fine_detail(theirs)

    def gap(images: Tensor) -> float:
        return float((_fine_detail(images) - wanted).square().mean().sqrt())

    def gap_under(noise: float, resolution: float) -> float:
        return gap(Scanner(resolution, noise)(ours, np.random.default_rng(0)))

    if (before := gap(ours)) < LEAST_GAP:
        return None
    options = {"bounds": (0, MOST_NOISE), "options": {"xatol": 0.002}}
    fits = {one: minimize_scalar(gap_under, args=(one,), **options) for one in RESOLUTIONS}
    resolution, best = min(fits.items(), key=lambda fit: fit[1].fun)
    if best.fun > MOST_UNEXPLAINED * before:
        return None
    return Scanner(resolution, round(float(best.x), 3))


def _fine_detail(images: Tensor) -> Tensor:
    """The log amplitudes of the highest bands of frequencies."""
    amplitudes = band_amplitudes(images).mean(dim=0) / len(images)
    return amplitudes[amplitudes > 0][-FINE_BANDS:].log()


def _take(images: PixelStore, samples: np.ndarray) -> Tensor:
    return torch.from_numpy(images.take(samples)) / 255


def _normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
