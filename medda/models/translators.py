"""The part of a model that gives the target's images the source's look, before the backbone.

None holds an image: one has tone curves, one a gain for each band of frequencies, and the others
small networks.
"""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from medda.runs.card import Translation

LEVELS = 256
BANDS, BANDS_PER_OCTAVE = 40, 4
WIDTH = 16
THUMBNAIL_SIDE, FIELD_TERMS = 32, 4


class Translator(nn.Module):
    """Maps (n, channels, rows, columns) in 0 to 1 to the same. A new one changes nothing."""

    applies: Tensor
    """1 or 0. It is one of a site's statistics, since the source's images need no translation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.register_buffer("applies", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        translated = self.translate(self.one_by_one(images)).clamp(0, 1).reshape_as(images)
        return torch.where(self.applies > 0, translated, images)

    def one_by_one(self, cases: Tensor) -> Tensor:
        """The images, of which a case may have several along the channels."""
        return cases.unflatten(1, (-1, self.channels)).flatten(0, 1)

    def translate(self, images: Tensor) -> Tensor:
        raise NotImplementedError


class ToneCurves(Translator):
    """A look-up table for each channel, read between its entries."""

    curves: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("curves", torch.linspace(0, 1, LEVELS).repeat(channels, 1))

    def translate(self, images: Tensor) -> Tensor:
        level = images * (LEVELS - 1)
        below = level.floor().clamp(0, LEVELS - 2)
        first = LEVELS * torch.arange(self.channels, device=images.device).view(-1, 1, 1)
        table, entry = self.curves.flatten(), below.long() + first
        return table[entry].lerp(table[entry + 1], level - below)


class BandGains(Translator):
    """A filter that scales each band of spatial frequencies, and keeps every phase.

    It works on the cosine transform, under which opposite edges do not bleed into each other.
    """

    gains: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("gains", torch.ones(channels, BANDS))

    def translate(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            down, across = _cosines(images, -2), _cosines(images, -1)
            return down.T @ (spectrum(images) * self.gains[:, bands(images)]) @ across


class Generator(Translator):
    """Adds a correction that depends on no more than 20 × 20 pixels, so it can move no organ.

    It has no normalisation, and so treats a whole image as it did the patches that it learnt from.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.fine = nn.Sequential(nn.Conv2d(channels, WIDTH, 3, padding=1), nn.LeakyReLU(0.2))
        self.coarse = nn.Sequential(
            nn.Conv2d(WIDTH, 2 * WIDTH, 3, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * WIDTH, WIDTH, 3, padding=1),
            nn.LeakyReLU(0.2),
        )
        self.correction = nn.Conv2d(WIDTH, channels, 3, padding=1)
        for weight in self.correction.parameters():
            nn.init.zeros_(weight)

    def translate(self, images: Tensor) -> Tensor:
        fine = self.fine((2 * images - 1).contiguous(memory_format=torch.channels_last))
        coarse = F.interpolate(self.coarse(fine), images.shape[-2:])
        return images + self.correction(fine + coarse)


class Restorer(Generator):
    """Takes the noise out of an MR image, and then the coil's shading.

    That is a smooth field, which is judged from a thumbnail of the whole image.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        halvings = pairwise((channels, WIDTH, 2 * WIDTH, 2 * WIDTH))
        self.field = nn.Sequential(
            *(nn.Sequential(nn.Conv2d(*widths, 4, 2, 1), nn.LeakyReLU(0.2)) for widths in halvings),
            nn.Flatten(),
            nn.Linear(2 * WIDTH * (THUMBNAIL_SIDE // 8) ** 2, 8 * WIDTH),
            nn.LeakyReLU(0.2),
            nn.Linear(8 * WIDTH, channels * FIELD_TERMS**2),
        )
        for weight in self.field[-1].parameters():
            nn.init.zeros_(weight)

    def translate(self, images: Tensor) -> Tensor:
        return self.unshaded(self.denoised(images))

    def denoised(self, images: Tensor) -> Tensor:
        return super().translate(images)

    def unshaded(self, images: Tensor) -> Tensor:
        terms = self.field(4 * thumbnails(images) - 1.5)  # Of about unit deviation.
        return under_field(images, terms.unflatten(1, (-1, FIELD_TERMS, FIELD_TERMS)))


def create_translator(description: Translation) -> Translator:
    kinds = {
        "tone_curves": ToneCurves,
        "band_gains": BandGains,
        "generator": Generator,
        "restorer": Restorer,
    }
    return kinds[description.kind](description.channels)


def thumbnails(images: Tensor) -> Tensor:
    if images.shape[-1] == THUMBNAIL_SIDE:
        return images
    return F.avg_pool2d(F.interpolate(images, 2 * THUMBNAIL_SIDE, mode="bilinear"), 2)


def under_field(images: Tensor, terms: Tensor) -> Tensor:
    """Times the exponential of Legendre polynomials, whose degrees go down and across `terms`."""
    with torch.autocast(images.device.type, enabled=False):
        x = torch.linspace(-1, 1, images.shape[-1], device=images.device)
        legendre = torch.stack([torch.ones_like(x), x, (3 * x**2 - 1) / 2, (5 * x**3 - 3 * x) / 2])
        return images * (legendre.T @ terms.float() @ legendre).exp()


def spectrum(images: Tensor) -> Tensor:
    """The orthonormal cosine transform, by products, which every runtime has."""
    return _cosines(images, -2) @ images @ _cosines(images, -1).T


def bands(images: Tensor) -> Tensor:
    """The band of each entry of their spectrum. The first holds the mean brightness alone."""
    down, across = (torch.arange(size, device=images.device) for size in images.shape[-2:])
    frequency = (down[:, None] ** 2 + across**2).float().sqrt()
    return (BANDS_PER_OCTAVE * (1 + frequency).log2()).round().clamp(max=BANDS - 1).long()


def _cosines(images: Tensor, axis: int) -> Tensor:
    size = images.shape[axis]
    steps = torch.arange(size, device=images.device, dtype=images.dtype)
    waves = torch.cos(math.pi / size * steps[:, None] * (steps + 0.5))
    return F.normalize(waves, dim=1)
