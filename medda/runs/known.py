"""What a model keeps of the images that it knows: aggregates, and no image's own features."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from medda.settings import Settings

STRICTER = 0.05
"""A second site's images get so much less room, or the two together would let others in."""


def pack(values: np.ndarray) -> str:
    """Thousands of numbers on one line, which keeps the card readable."""
    return b64encode(values.astype("<f4").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(b64decode(text, validate=True), "<f4")


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def levelled(outputs: np.ndarray) -> np.ndarray:
    """Roots keep the few channels that training has amplified from speaking for all."""
    return unit_rows(np.sign(outputs) * np.sqrt(np.abs(outputs)))


class Tap(Settings):
    """A layer whose output, averaged over the image, describes what kind of image it is."""

    layer: str
    origin: str
    """The mean of generated pictures of nothing in particular, levelled and packed."""


def directions(taps: Sequence[Tap], outputs: Sequence[np.ndarray]) -> np.ndarray:
    """How each image differs from those pictures: rows of length one, equally from every tap."""
    pairs = zip(taps, outputs, strict=True)
    return unit_rows(np.hstack([unit_rows(levelled(x) - unpack(tap.origin)) for tap, x in pairs]))


class Kind(Settings):
    """Of image."""

    centre: str
    """The direction that tells them best from other pictures, packed."""
    least_similarity: float
    """The cosine to it that an image needs."""


class Appearance(Settings):
    """How a site's images look to a network."""

    taps: tuple[Tap, ...] = Field(min_length=1)
    kinds: tuple[Kind, ...] = Field(min_length=1)

    def margins(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """The similarity that each image has to spare. Below zero, it is of none of the kinds."""
        rows = directions(self.taps, outputs)
        return np.max([rows @ unpack(one.centre) - one.least_similarity for one in self.kinds], 0)

    def joined(self, other: "Appearance | None") -> Self:
        """Knowing the other's images too, if the same network saw them."""
        if other is None or other.taps != self.taps:
            return self
        further = (
            Kind(centre=kind.centre, least_similarity=round(kind.least_similarity + STRICTER, 4))
            for kind in other.kinds
        )
        return self.model_copy(update={"kinds": (*self.kinds, *further)})

    @model_validator(mode="after")
    def _require_fitting_parts(self) -> Self:
        probe = [unpack(tap.origin)[None] + 1 for tap in self.taps]
        if not np.isfinite(self.margins(probe)).all():
            raise ValueError("the appearance is not finite")
        return self


class KnownImages(Settings):
    """One site's, through that site's network."""

    appearance: Appearance | None = None
    """None if there were too few images to hide each among."""
    headers: dict[str, tuple[str, ...]] = {}
    """The kinds of `modality`, `body_part` and `view`. One that is not listed is not checked."""
    logit_percentiles: tuple[tuple[float, ...], ...] = ()
    """Evenly spaced among the site's cases, by class and confidence: `monitor`'s reference."""
    units: int = 0
    """Independent patients, lesions or images behind those percentiles."""
