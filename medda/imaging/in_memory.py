"""Images that a program holds, as arrays, tensors or PIL images, back as pictures.

A `Dataset` often yields tensors that are already normalised for a network. That is undone, since
every model applies its own preprocessing, and simulated scanners and duplicate checks need pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from medda.errors import InputError
from medda.imaging.scan import quantise
from medda.imaging.settings import IMAGENET_MEAN, IMAGENET_STD, OwnPreprocessing

Normalisation = tuple[Sequence[float], Sequence[float]]

_NONE: Normalisation = (0,), (1,)
_USUAL: list[Normalisation] = [(IMAGENET_MEAN, IMAGENET_STD), ((0.5,), (0.5,)), ((0,), (1 / 255,))]
_OVERSHOOT = 0.002


def as_array(image: Any) -> np.ndarray:
    """Channels × rows × columns, from any usual layout."""
    if hasattr(image, "detach"):  # A tensor, which is told without importing torch.
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        raise InputError(f"A {type(image).__name__} is no array, tensor, PIL image or path.")
    if image.ndim == 2:
        return image[None]
    if image.ndim == 3 and len(image) in (1, 3):
        return image
    if image.ndim == 3 and image.shape[2] in (1, 3, 4):
        return image.transpose(2, 0, 1)[:3]
    raise InputError(
        f"An array of shape {image.shape} is not one grey or colour image. Give volumes as NIfTI "
        "or DICOM files."
    )


@dataclass(frozen=True)
class Restoration:
    """What makes pictures of one set's arrays."""

    normalisation: Normalisation | None
    """None for values on a scale of their own, which are read as a file of them would be."""
    own: OwnPreprocessing | None
    """If the arrays have been through these steps already."""

    @classmethod
    def of(cls, first: Sequence[np.ndarray], own: OwnPreprocessing | None) -> Self:
        """A normalisation is recognised by its giving back 8-bit grey levels."""
        floats = [image for image in first if image.dtype.kind == "f"]
        its_own: list[Normalisation] = [(own.mean, own.std)] if own else []
        if own and own.scaling == "byte":
            its_own = [(np.divide(own.mean, 255).tolist(), np.divide(own.std, 255).tolist())]
        known = [_NONE, *its_own]
        exact = (one for one in known + _USUAL if all(_fits(x, one, exactly=True) for x in floats))
        in_range = (one for one in known if all(_fits(x, one) for x in floats))
        found = next(exact, None) or next(in_range, None)
        is_prepared = bool(floats) and found in its_own
        return cls(found, own if is_prepared else None)

    def picture(self, image: np.ndarray) -> Image.Image:
        if image.dtype.kind == "f" and self.normalisation and _fits(image, self.normalisation):
            image = self._unframed(_undone(image, self.normalisation).clip(0, 1))
            image = image[:1] if np.ptp(image, axis=0).max() < 1e-5 else image
            image = quantise(image) if len(image) == 3 or has_8_bits(image) else image
        elif image.dtype.kind == "f" and (self.normalisation or len(image) == 3):
            raise InputError(
                f"Its values, from {image.min():.3g} to {image.max():.3g}, are normalised in a way "
                "that medda cannot undo. Give the images in 0 to 1, before any normalisation."
            )
        elif image.dtype.kind != "f" and image.min() >= 0 and image.max() <= 255:
            image = image.astype(np.uint8)
        if len(image) == 3 and (image == image[0]).all():
            image = image[:1]
        if image.dtype != np.uint8:
            if len(image) == 3:
                raise InputError("Colour images need 8 bits, or floating point in 0 to 1.")
            image = image.astype(np.float32 if image.dtype.kind == "f" else np.int32)
        return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))

    def _unframed(self, image: np.ndarray) -> np.ndarray:
        """One that the model's own steps turn into this, and do not crop a second time."""
        own = self.own
        if own is None or image.shape[1:] != own.image_size:
            return image
        spare = [max(0, (own.resize_to or 0) - side) for side in own.image_size]
        margins = [(own.crop_start(gap), gap - own.crop_start(gap)) for gap in spare]
        image = np.pad(image[::-1] if own.bgr else image, [(0, 0), *margins], "edge")
        return image.swapaxes(1, 2) if own.transpose else image


def _undone(image: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    mean, std = (np.array(values, np.float32).reshape(-1, 1, 1) for values in normalisation)
    return image * std + mean


def _fits(image: np.ndarray, normalisation: Normalisation, *, exactly: bool = False) -> bool:
    pixels = _undone(image, normalisation)
    is_in_range = len(pixels) == len(image) and np.abs(pixels - 0.5).max() <= 0.5 + _OVERSHOOT
    return bool(is_in_range and (not exactly or has_8_bits(pixels)))


def has_8_bits(pixels: np.ndarray) -> bool:
    levels = 255 * pixels
    return bool(np.abs(levels - levels.round()).max() < 0.003)
