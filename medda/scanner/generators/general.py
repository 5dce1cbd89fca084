"""Effects that any imaging chain can have."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from medda.scanner.corruption import (
    Corruption,
    Drawn,
    SeededCorruption,
    Slices,
    enlarge,
    gaussian_blur,
    in_pixels,
    shrink,
    with_albumentations,
    with_monai,
)


class GaussianNoise(SeededCorruption):
    """White noise from the electronics, at the levels of ImageNet-C (Hendrycks et al. 2019)."""

    levels: ClassVar = {"sigma": (0.08, 0.12, 0.18, 0.26, 0.38)}

    sigma: float = Field(ge=0, le=1)
    """Standard deviation, as a share of the intensity range."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        # MONAI's draws, without its seconds of importing. Its first is whether to add any noise.
        state = np.random.RandomState(drawn["seed"])
        state.rand()
        return pixels + state.normal(0, self.sigma, pixels.shape).astype(np.float32)


class Blur(Corruption):
    """A Gaussian point-spread function, as from a large focal spot or a thick scintillator."""

    levels: ClassVar = {"sigma_percent": (0.4, 0.7, 1.1, 1.6, 2.4)}

    sigma_percent: float = Field(ge=0, le=10)
    """Standard deviation, in percent of the shorter side."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        return gaussian_blur(pixels, in_pixels(self.sigma_percent, pixels))


class Resolution(Corruption):
    """Larger detector elements average their area; the image is then enlarged to its old size."""

    levels: ClassVar = {"scale": (0.6, 0.45, 0.3, 0.2, 0.12)}

    scale: float = Field(gt=0, le=1)
    """Share of the rows, and of the columns, that remain."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        return enlarge(shrink(pixels, self.scale), like=pixels)


class Jpeg(Corruption):
    """Eight-bit JPEG compression, as in an export from an archive."""

    levels: ClassVar = {"quality": (60, 40, 25, 15, 7)}

    quality: int = Field(ge=1, le=100)
    """The encoder's quality setting."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        quality = self.quality, self.quality
        return with_albumentations("ImageCompression", pixels, quality_range=quality)


class Gamma(Corruption):
    """A power-law response: black and white stay, and the greys between them move."""

    levels: ClassVar = {"gamma": (1.2, 1.5, 1.8, 2.2, 2.8)}

    gamma: float = Field(ge=0.1, le=10)
    """The exponent: above 1 darkens, below 1 brightens."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        percent = 100 * self.gamma
        return with_albumentations("RandomGamma", pixels, gamma_limit=(percent, percent))


class Contrast(Corruption):
    """Another window width: intensities are scaled about the case's mean."""

    levels: ClassVar = {"factor": (0.8, 0.65, 0.5, 0.35, 0.2)}

    factor: float = Field(gt=0, le=10)
    """Contrast relative to the original."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        return with_monai("ScaleIntensityFixedMean", pixels, factor=self.factor - 1)


class BitDepth(Corruption):
    """The low bits are lost, so smooth gradients turn into bands."""

    levels: ClassVar = {"bits": (6, 5, 4, 3, 2)}

    bits: int = Field(ge=1, le=7)
    """Bits that remain in each channel."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        return with_albumentations("Posterize", pixels, num_bits=self.bits)
