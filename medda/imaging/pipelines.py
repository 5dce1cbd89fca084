"""A MONAI `Compose` for each modality.

Each takes one image, channels × rows × columns as `medda.read_image` gives it, and returns a
float32 tensor of channels × size × size in 0 to 1. None is random.

    Compose([medda.read_image, chest_xray(224), RandFlip()])
"""

from monai.transforms import Compose

from medda.imaging.framing import Frame
from medda.imaging.settings import OwnPreprocessing, Preprocessing
from medda.imaging.transforms import (
    CropAir,
    CropFieldOfView,
    CropPlainBorder,
    Equalise,
    PadSquare,
    ResizeSquare,
    ScalePercentiles,
    SetChannels,
    ShadesOfGrey,
    WhiteBackground,
)


def chest_xray(image_size: int, *, crop_border: bool = False, equalise: bool = False) -> Compose:
    """Grey, scaled between percentiles 0.5 and 99.5."""
    return Compose(
        [
            SetChannels(1),
            *([CropPlainBorder()] if crop_border else []),
            ScalePercentiles(0.5, 99.5),
            ResizeSquare(image_size),
            *([Equalise()] if equalise else []),
        ]
    )


def dermoscopy(image_size: int, *, colour_constancy: bool = True) -> Compose:
    """Colour, without the lamp's cast. Contrast is left alone, since darkness is diagnostic."""
    balance = [ShadesOfGrey()] if colour_constancy else []
    return Compose([*balance, ResizeSquare(image_size), SetChannels(3)])


def mri(image_size: int, *, crop_foreground: bool = True) -> Compose:
    """Grey, cut to the anatomy, and scaled between percentiles 0.5 and 99.5 of what is left."""
    crop = [CropAir()] if crop_foreground else []
    return Compose([SetChannels(1), *crop, ScalePercentiles(0.5, 99.5), ResizeSquare(image_size)])


def fundus(image_size: int) -> Compose:
    """Colour, cut to the camera's field of view, which stays round."""
    return Compose([CropFieldOfView(), PadSquare(), ResizeSquare(image_size), SetChannels(3)])


def ultrasound(image_size: int) -> Compose:
    """Grey, cut to the probe's field of view, and scaled between percentiles 0.5 and 99.5."""
    return Compose(
        [SetChannels(1), CropFieldOfView(), ScalePercentiles(0.5, 99.5), ResizeSquare(image_size)]
    )


def microscopy(image_size: int) -> Compose:
    """Colour, with the empty slide made white."""
    return Compose([WhiteBackground(), ResizeSquare(image_size), SetChannels(3)])


def ct(image_size: int) -> Compose:
    """As `mri`. A window that saturates air and bone leaves the percentiles nothing to change."""
    return mri(image_size)


def neutral(image_size: int) -> Compose:
    """Three channels, stretched together between percentiles 0.1 and 99.9."""
    return Compose([ScalePercentiles(0.1, 99.9), ResizeSquare(image_size), SetChannels(3)])


def as_imported(own: OwnPreprocessing) -> Compose:
    """An imported model's own steps, up to the normalisation, which its network does."""
    return Compose([Frame(own), PadSquare(), SetChannels(own.channels)])


def pipeline_for(settings: Preprocessing) -> Compose:
    """The pipeline that a recipe or a saved model describes."""
    if settings.own:
        return as_imported(settings.own)
    size = settings.image_size
    match settings.modality:
        case "chest_xray":
            return chest_xray(size, crop_border=settings.crop_border, equalise=settings.equalise)
        case "dermoscopy":
            return dermoscopy(size, colour_constancy=settings.colour_constancy)
        case "mri":
            return mri(size, crop_foreground=settings.crop_foreground)
    without_options = {one.__name__: one for one in (fundus, ultrasound, microscopy, ct, neutral)}
    return without_options[settings.modality](size)
