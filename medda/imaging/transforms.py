"""The pipelines' steps as MONAI transforms, on one channels × rows × columns image.

Each takes an array, tensor or `MetaTensor` and returns a plain float32 tensor. MONAI's stock
transforms wrap every result in a `MetaTensor` and sort the whole image for each percentile,
which costs several times more than decoding a small file.
"""

from monai.transforms import Transform

from medda.imaging.steps import (
    BinPixels,
    CropAir,
    CropFieldOfView,
    CropPlainBorder,
    Equalise,
    ImageTransform,
    PadSquare,
    ResizeSquare,
    ScalePercentiles,
    SetChannels,
    ShadesOfGrey,
    WhiteBackground,
)

__all__ = [
    "BinPixels", "CropAir", "CropFieldOfView", "CropPlainBorder", "Equalise", "ImageTransform",
    "PadSquare", "ResizeSquare", "ScalePercentiles", "SetChannels", "ShadesOfGrey",
    "WhiteBackground",
]  # fmt: skip

# So that MONAI's datasets cache their results.
Transform.register(ImageTransform)  # type: ignore[type-abstract]
