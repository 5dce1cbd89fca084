"""Effects of a dermatoscope's lamp and lens, and of what lies between it and the lesion."""

from typing import ClassVar

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from medda.scanner.corruption import (
    Corruption,
    Drawn,
    SeededCorruption,
    Slices,
    albumentations,
    centred_grid,
    in_pixels,
    with_albumentations,
)

DAYLIGHT = 6500
DISPLAY_GAMMA = 2.2


def _scale_light(pixels: Slices, gains: Slices) -> Slices:
    """Multiply the light that entered the camera, which stored values follow by a power law."""
    return pixels * gains ** (1 / DISPLAY_GAMMA)


class Illuminant(Corruption):
    """A black-body lamp that the camera's white balance ignores. Grey images are unaffected."""

    modality: ClassVar = "dermoscopy"
    levels: ClassVar = {"kelvin": (5500, 4900, 4400, 3900, 3400)}

    kelvin: int = Field(ge=3000, le=15000)
    """Colour temperature: below 6,500 the image turns orange, above it blue."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        if pixels.shape[1] == 1:
            return pixels
        # The PlanckianJitter transform cannot be held at one temperature; its function can.
        relight = albumentations(".augmentations.pixel.functional").planckian_jitter
        grey = np.full((1, 1, 3), 0.25, np.float32)
        gains = relight(grey, self.kelvin, "blackbody") / relight(grey, DAYLIGHT, "blackbody")
        return _scale_light(pixels, gains.reshape(3, 1, 1))


class Vignette(Corruption):
    """Light falls off with the fourth power of the cosine of its angle to the optical axis."""

    modality: ClassVar = "dermoscopy"
    levels: ClassVar = {"corner_degrees": (25, 36, 47, 58, 70)}

    corner_degrees: float = Field(ge=0, le=80)
    """That angle, at the image's corners."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        rows, columns = pixels.shape[-2:]
        down, across = centred_grid(pixels)
        radius = np.hypot(down * rows, across * columns) / np.hypot(rows, columns)
        angle = np.arctan(radius * np.tan(np.radians(self.corner_degrees)))
        return _scale_light(pixels, np.cos(angle) ** 4)


class Defocus(Corruption):
    """Out of focus, each point spreads into a disc."""

    modality: ClassVar = "dermoscopy"
    levels: ClassVar = {"radius_percent": (0.8, 1.5, 2.3, 3.2, 4.5)}

    radius_percent: float = Field(gt=0, le=10)
    """Radius of the disc, in percent of the shorter side, rounded up to whole pixels."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        radius = int(np.ceil(in_pixels(self.radius_percent, pixels)))
        return with_albumentations(
            "Defocus", pixels, radius=(radius, radius), alias_blur=(0.1, 0.1)
        )


class Hair(SeededCorruption):
    """Dark, curved hairs that hide part of the skin."""

    modality: ClassVar = "dermoscopy"
    levels: ClassVar = {"count": (3, 8, 16, 30, 55)}
    canvas_side: ClassVar = 768

    count: int = Field(ge=0, le=1000)
    """Number of hairs."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        rng = np.random.default_rng(drawn["seed"])
        canvas = Image.new("L", (self.canvas_side, self.canvas_side))
        along = np.linspace(-1, 1, 40)
        for _ in range(self.count):
            # Points of the plane are complex numbers; a hair is an arc of a parabola.
            middle = complex(*rng.uniform(0, 1, size=2))
            half_length = rng.uniform(0.2, 0.5) * np.exp(1j * rng.uniform(0, np.pi))
            arc = middle + half_length * (along + 1j * rng.uniform(-0.5, 0.5) * along**2)
            points = [(point.real, point.imag) for point in arc * self.canvas_side]
            opacity, width = int(rng.integers(150, 240)), int(rng.integers(3, 6))
            ImageDraw.Draw(canvas).line(points, opacity, width)
        rows, columns = pixels.shape[-2:]
        cover = np.asarray(canvas.resize((columns, rows), Image.Resampling.BILINEAR), np.float32)
        return pixels * (1 - cover / 255)
