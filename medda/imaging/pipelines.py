"""A MONAI `Compose` for each modality.

Each takes one image, channels × rows × columns as `medda.read_image` gives it, and returns a
float32 tensor of channels × size × size in 0 to 1. None is random.

    Compose([medda.read_image, chest_xray(224), RandFlip()])
"""

from typing import Any

from monai.transforms import Compose

import medda.imaging.transforms  # noqa: F401 - makes the steps MONAI's
from medda.imaging.settings import Modality, Preprocessing
from medda.imaging.steps import steps_for


def pipeline_for(settings: Preprocessing) -> Compose:
    """The pipeline that a recipe or a saved model describes."""
    return Compose(steps_for(settings))


def chest_xray(image_size: int, *, crop_border: bool = False, equalise: bool = False) -> Compose:
    """Grey, scaled between percentiles 0.5 and 99.5."""
    return _pipeline("chest_xray", image_size, crop_border=crop_border, equalise=equalise)


def dermoscopy(image_size: int, *, colour_constancy: bool = True) -> Compose:
    """Colour, without the lamp's cast. Contrast is left alone, since darkness is diagnostic."""
    return _pipeline("dermoscopy", image_size, colour_constancy=colour_constancy)


def mri(image_size: int, *, crop_foreground: bool = True) -> Compose:
    """Grey, cut to the anatomy, and scaled between percentiles 0.5 and 99.5 of what is left."""
    return _pipeline("mri", image_size, crop_foreground=crop_foreground)


def fundus(image_size: int) -> Compose:
    """Colour, cut to the camera's field of view, which stays round."""
    return _pipeline("fundus", image_size)


def ultrasound(image_size: int) -> Compose:
    """Grey, cut to the probe's field of view, and scaled between percentiles 0.5 and 99.5."""
    return _pipeline("ultrasound", image_size)


def microscopy(image_size: int) -> Compose:
    """Colour, with the empty slide made white."""
    return _pipeline("microscopy", image_size)


def ct(image_size: int) -> Compose:
    """As `mri`. A window that saturates air and bone leaves the percentiles nothing to change."""
    return _pipeline("ct", image_size)


def neutral(image_size: int) -> Compose:
    """Three channels, stretched together between percentiles 0.1 and 99.9."""
    return _pipeline("neutral", image_size)


def _pipeline(modality: Modality, image_size: int, **options: Any) -> Compose:
    # Unchecked, since the limits on a size are those of medda's networks.
    settings = Preprocessing.model_construct(modality=modality, image_size=image_size, **options)
    return pipeline_for(settings)
