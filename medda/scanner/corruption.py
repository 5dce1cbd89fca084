"""What every generator is: physical parameters, a draw for one case, and a pure function.

Generators borrow effects from MONAI and albumentations. Both take seconds to import, and a recipe
is checked without them, so they load on first use.
"""

import os
from abc import abstractmethod
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from medda.imaging.settings import Modality
from medda.settings import Settings

Slices = NDArray[np.floating[Any]]
"""One case: slices × channels × rows × columns, from 0 to 1."""

Drawn = dict[str, Any]
"""What chance decided for one case. It fits in JSON and does not depend on the image's size."""

SEVERITIES = (1, 2, 3, 4, 5)

_COARSE_SIGMA = 8
"""A much wider blur is done on a smaller image, where it has this width and costs far less."""


class Corruption(Settings):
    """One effect of a scanner. A subclass's fields are the effect's physical parameters."""

    modality: ClassVar[Modality] = "neutral"
    """Where the effect occurs; `neutral` means anywhere."""
    levels: ClassVar[dict[str, tuple[float, float, float, float, float]]]
    """Parameters at each severity."""

    @classmethod
    def parameters_at(cls, severity: int) -> dict[str, float]:
        return {name: values[severity - 1] for name, values in cls.levels.items()}

    def draw(self, rng: np.random.Generator) -> Drawn:
        """Decide all that varies from case to case."""
        return {}

    def apply(self, pixels: Slices, drawn: Drawn) -> Slices:
        """Return a corrupted float32 copy. The same arguments always give the same result."""
        # Grey saved as RGB must not get three independent noises, which would average out.
        own = np.array(pixels[:, :1] if is_grey(pixels) else pixels, dtype=np.float32, order="C")
        result = np.empty(pixels.shape, np.float32)
        result[:] = np.clip(self.distort(own, drawn), 0, 1)
        return result

    @abstractmethod
    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        """The effect itself. It may leave the range 0 to 1."""


class SeededCorruption(Corruption):
    """An effect that draws too many numbers to list, so its draw is their seed."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        return {"seed": int(rng.integers(2**31))}


def is_grey(pixels: Slices) -> bool:
    return bool((pixels == pixels[:, :1]).all())


def in_pixels(percent: float, pixels: Slices) -> float:
    """Lengths are percentages of the shorter side, so they mean the same at any resolution."""
    return percent / 100 * min(pixels.shape[-2:])


def centred_grid(pixels: Slices) -> tuple[Slices, Slices]:
    """Row and column coordinates of the pixels' centres, from -1 to 1, ready to broadcast."""
    down, across = ((2 * np.arange(n, dtype=np.float32) + 1) / n - 1 for n in pixels.shape[-2:])
    return down[:, None], across[None, :]


def gaussian_blur(pixels: Slices, sigma: float) -> Slices:
    """Blur each slice by `sigma` pixels. MONAI's version would darken the borders."""
    if sigma == 0:
        return pixels
    if sigma > 2 * _COARSE_SIGMA:
        coarse = gaussian_blur(shrink(pixels, _COARSE_SIGMA / sigma), _COARSE_SIGMA)
        return enlarge(coarse, like=pixels)
    return with_albumentations("GaussianBlur", pixels, blur_limit=0, sigma_limit=(sigma, sigma))


def shrink(pixels: Slices, scale: float) -> Slices:
    """Average over larger pixels. The Downscale transform would also round to eight bits."""
    import cv2

    height, width = (max(1, round(scale * side)) for side in pixels.shape[-2:])
    area = cv2.INTER_AREA
    return with_albumentations("Resize", pixels, height=height, width=width, interpolation=area)


def enlarge(pixels: Slices, like: Slices) -> Slices:
    return with_albumentations("Resize", pixels, height=like.shape[-2], width=like.shape[-1])


def with_monai(name: str, array: Slices, seed: int | None = None, **arguments: Any) -> Slices:
    """Apply a transform to a channel-first array. A random transform needs a `seed`."""
    transform = getattr(import_module("monai.transforms"), name)(**arguments)
    if seed is not None:
        transform.set_random_state(seed)
    return np.asarray(transform(array))


def with_albumentations(name: str, pixels: Slices, **arguments: Any) -> Slices:
    """Apply a transform whose `arguments` leave nothing to chance."""
    transform = getattr(albumentations(), name)(p=1, strict=True, **arguments)
    images = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1))
    results = [np.atleast_3d(transform(image=image)["image"]) for image in images]
    return np.stack(results).transpose(0, 3, 1, 2)


def albumentations(submodule: str = "") -> ModuleType:
    # Without this, importing the package asks a server for its latest version.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    return import_module(f"albumentations{submodule}")
