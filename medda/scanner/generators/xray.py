"""Effects of projection radiography, on images that show bone as white.

A displayed value is taken as proportional to attenuation, so by the Beer-Lambert law the share
of photons that reached the detector is exp(-ATTENUATION × value).
"""

from typing import ClassVar

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from medda.scanner.corruption import (
    Corruption,
    Drawn,
    SeededCorruption,
    Slices,
    centred_grid,
    gaussian_blur,
    in_pixels,
)

ATTENUATION = 3.0
"""White stands for tissue that lets one photon in twenty through."""


def transmission(pixels: Slices) -> Slices:
    return np.exp(-ATTENUATION * pixels)


def displayed(transmitted: Slices) -> Slices:
    return -np.log(np.maximum(transmitted, np.exp(-ATTENUATION))) / ATTENUATION


class LowDose(SeededCorruption):
    """Quantum mottle. Its variance is inverse to the dose, and greatest behind dense tissue."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"photons": (2000, 700, 250, 100, 40)}

    photons: float = Field(ge=1, le=1e9)
    """Mean count in a pixel with nothing in the beam."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        counts = np.random.default_rng(drawn["seed"]).poisson(self.photons * transmission(pixels))
        return displayed(counts / self.photons)


class Scatter(Corruption):
    """Without a grid, scattered photons spread widely and veil the densest regions most."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"ratio": (0.2, 0.45, 0.8, 1.4, 2.5)}

    ratio: float = Field(ge=0, le=20)
    """Scattered photons for each primary photon."""
    spread_percent: float = Field(default=10, gt=0, le=25)
    """Standard deviation of their spread, in percent of the shorter side."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        primary = transmission(pixels)
        scattered = gaussian_blur(primary, in_pixels(self.spread_percent, pixels))
        return displayed((primary + self.ratio * scattered) / (1 + self.ratio))


class ToneCurve(Corruption):
    """A vendor's film-like curve: more contrast near its centre, less towards black and white."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"steepness": (4, 6, 8, 11, 15)}

    steepness: float = Field(ge=0.1, le=50)
    """Growth rate of the logistic curve."""
    centre: float = Field(default=0.5, ge=0, le=1)
    """The intensity at which the curve is steepest."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        black, white = self._curve(np.array([0.0, 1.0]))
        return (self._curve(pixels) - black) / (white - black)

    def _curve(self, values: Slices) -> Slices:
        return np.tanh(self.steepness * (values - self.centre) / 2)


class EdgeEnhancement(Corruption):
    """Unsharp masking: fine detail is amplified, which leaves halos along edges."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"gain": (0.6, 1.2, 2, 3, 4.5)}

    gain: float = Field(ge=0, le=20)
    """How many times the detail is added again."""
    sigma_percent: float = Field(default=1.2, gt=0, le=10)
    """Size of that detail, in percent of the shorter side."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        detail = pixels - gaussian_blur(pixels, in_pixels(self.sigma_percent, pixels))
        return pixels + self.gain * detail


class GridLines(Corruption):
    """A stationary anti-scatter grid beats against the pixels and leaves upright stripes."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"modulation": (0.05, 0.1, 0.16, 0.24, 0.35)}

    modulation: float = Field(ge=0, le=1)
    """Amplitude of the stripes, as a share of the transmitted intensity."""
    lines: float = Field(default=36, gt=0)
    """Stripes across the image."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        return {"phase": rng.uniform(0, 2 * np.pi)}

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        _, across = centred_grid(pixels)
        stripes = np.sin(np.pi * self.lines * across + drawn["phase"])
        return displayed(transmission(pixels) * (1 + self.modulation * stripes))


class Collimation(Corruption):
    """Lead shutters, never quite square to the detector, leave unexposed white borders."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"border_percent": (3, 6, 9, 13, 18)}

    border_percent: float = Field(gt=0, le=40)
    """Each shutter covers between half of this and all of it, in percent of the image."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        borders = self.border_percent * rng.uniform(0.5, 1, size=4)
        return {"borders_percent": borders.tolist(), "degrees": rng.uniform(-3, 3)}

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        top, bottom, left, right = 1 - np.array(drawn["borders_percent"]) / 50
        angle = np.radians(drawn["degrees"])
        down, across = centred_grid(pixels)
        y = down * np.cos(angle) + across * np.sin(angle)
        x = across * np.cos(angle) - down * np.sin(angle)
        return np.where((y > -top) & (y < bottom) & (x > -left) & (x < right), pixels, 1)


class Markers(Corruption):
    """Side markers and technique notes in the corners: a known shortcut for classifiers."""

    modality: ClassVar = "chest_xray"
    levels: ClassVar = {"count": (1, 2, 3, 4, 4), "height_percent": (6, 7, 8, 9, 13)}
    texts: ClassVar = ("L", "R", "AP", "PA", "PORT", "SUPINE", "ERECT", "MOBILE")

    count: int = Field(ge=0, le=4)
    """Corners that carry a marker."""
    height_percent: float = Field(gt=0, le=30)
    """Font size, in percent of the shorter side."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        corners = rng.permutation(["top left", "top right", "bottom left", "bottom right"])
        texts, insets = rng.permutation(self.texts), rng.uniform(2, 8, size=4)
        return {
            "corners": corners[: self.count].tolist(),
            "texts": texts[: self.count].tolist(),
            "insets_percent": insets[: self.count].tolist(),
        }

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        rows, columns = pixels.shape[-2:]
        letters = Image.new("L", (columns, rows))
        font = ImageFont.load_default(max(1, in_pixels(self.height_percent, pixels)))
        markers = zip(drawn["corners"], drawn["texts"], drawn["insets_percent"], strict=True)
        for corner, text, inset_percent in markers:
            inset = in_pixels(inset_percent, pixels)
            x, horizontal = (inset, "l") if "left" in corner else (columns - inset, "r")
            y, vertical = (inset, "t") if "top" in corner else (rows - inset, "b")
            ImageDraw.Draw(letters).text((x, y), text, 255, font, anchor=horizontal + vertical)
        return pixels + (1 - pixels) * np.asarray(letters, np.float32) / 255
