"""MONAI's and albumentations' effects, applied to medda's arrays.

Both take seconds to import, and a recipe is checked without them, so they load on first use.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from medda.scanner.corruption import Slices

_COARSE_SIGMA = 8
"""A much wider blur is done on a smaller image, where it has this width and costs far less."""


def albumentations(submodule: str = "") -> ModuleType:
    # Without this, importing the package asks a server for its latest version.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    return import_module(f"albumentations{submodule}")


def with_albumentations(name: str, pixels: Slices, **arguments: Any) -> Slices:
    """Apply a transform whose `arguments` leave nothing to chance."""
    transform = getattr(albumentations(), name)(p=1, strict=True, **arguments)
    images = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1))
    results = [np.atleast_3d(transform(image=image)["image"]) for image in images]
    return np.stack(results).transpose(0, 3, 1, 2)


def with_monai(name: str, array: Slices, seed: int | None = None, **arguments: Any) -> Slices:
    """Apply a transform to a channel-first array. A random transform needs a `seed`."""
    transform = getattr(import_module("monai.transforms"), name)(**arguments)
    if seed is not None:
        transform.set_random_state(seed)
    return np.asarray(transform(array))


def shrink(pixels: Slices, scale: float) -> Slices:
    """Average over larger pixels. The Downscale transform would also round to eight bits."""
    import cv2

    height, width = (max(1, round(scale * side)) for side in pixels.shape[-2:])
    area = cv2.INTER_AREA
    return with_albumentations("Resize", pixels, height=height, width=width, interpolation=area)


def enlarge(pixels: Slices, like: Slices) -> Slices:
    return with_albumentations("Resize", pixels, height=like.shape[-2], width=like.shape[-1])


def gaussian_blur(pixels: Slices, sigma: float) -> Slices:
    """Blur each slice by `sigma` pixels. MONAI's version would darken the borders."""
    if sigma == 0:
        return pixels
    if sigma > 2 * _COARSE_SIGMA:
        coarse = gaussian_blur(shrink(pixels, _COARSE_SIGMA / sigma), _COARSE_SIGMA)
        return enlarge(coarse, like=pixels)
    return with_albumentations("GaussianBlur", pixels, blur_limit=0, sigma_limit=(sigma, sigma))
