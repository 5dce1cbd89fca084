"""How a file becomes a tensor. These settings travel with the model."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from medda.imaging.windows import centre_and_width
from medda.settings import Settings


def as_list(value: Any) -> Any:
    """Let a recipe write one item where a list is allowed."""
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


Modality = Literal[
    "chest_xray", "dermoscopy", "mri", "fundus", "ultrasound", "microscopy", "ct", "neutral"
]

Resize = Literal["stretch", "crop", "pad"]
Interpolation = Literal[
    "bilinear", "bicubic", "nearest", "lanczos", "opencv_linear", "opencv_cubic", "opencv_area",
    "torch_bilinear", "torch_bicubic", "area", "torchxrayvision",
]  # fmt: skip
Scaling = Literal["unit", "byte", "minmax"]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Side = Annotated[int, Field(ge=16, le=2048)]

USUAL_SIZE = (224, 224)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_MODALITY_OF_OPTION = {
    "crop_border": "chest_xray",
    "equalise": "chest_xray",
    "colour_constancy": "dermoscopy",
    "crop_foreground": "mri",
    "sequences": "mri",
    "window": "ct",
}
_OF_SAMPLED_SLICES = ("slices", "slice_span")
_OF_WHOLE_VOLUMES = (
    "slice_spacing",
    "pixel_spacing",
    "most_slices",
    "plane",
    "window",
    "sequences",
)


class OwnPreprocessing(Settings):
    """How the makers of an imported model prepared its images."""

    image_size: tuple[Side, Side]
    """Rows and columns."""
    channels: int = 3
    """1 or 3."""
    resize: Resize = "stretch"
    """`crop` keeps the shape and takes the centre; `pad` keeps it and adds black."""
    resize_to: Side | None = None
    """Under `crop`, the shorter side before cropping. Under `stretch`, the side of a square that
    the centre is then cut from."""
    floor_crop: bool = False
    """A crop starts at half the margin rounded down, as in transformers, and not rounded to even,
    as in torchvision."""
    interpolation: Interpolation = "bilinear"
    """The first four are Pillow's, which torchvision and timm use on PIL images. `torch_…` is
    torchvision's on tensors, which transformers uses, and `area` is MONAI's."""
    float_resize: bool = False
    """Resizing comes after the conversion to floating point, so nothing is rounded to 8 bits."""
    scaling: Scaling = "unit"
    """Black to white is 0 to 1, or 0 to 255; `minmax` stretches each image to 0 to 1."""
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[Annotated[float, Field(gt=0)], ...] = IMAGENET_STD
    """With `mean`, on that scale: one number, or one for each channel."""
    bgr: bool = False
    """The network takes blue first, as OpenCV reads files."""
    transpose: bool = False
    """Rows and columns are swapped, as MONAI's `LoadImage` reads PNG and JPEG."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels not in (1, 3):
            raise ValueError(f"Images have 1 channel or 3, and not {self.channels}.")
        for name in ("mean", "std"):
            if (count := len(getattr(self, name))) not in (1, self.channels):
                raise ValueError(
                    f"{name} has {count} numbers, and the network takes {self.channels} "
                    "channel(s). Give one number, or one for each channel."
                )
        if self.resize_to and (self.resize == "pad" or self.resize_to < min(self.image_size)):
            raise ValueError(
                "resize_to is the size that the centre is cut from. It must be at least the "
                "image size, and does not go with padding."
            )
        return self

    @property
    def is_unrounded(self) -> bool:
        has_float_step = self.scaling == "minmax" or self.interpolation in (
            "area",
            "torchxrayvision",
        )
        return self.float_resize or has_float_step

    def crop_start(self, margin: int) -> int:
        return margin // 2 if self.floor_crop else round(margin / 2)

    @property
    def normalisation(self) -> tuple[list[float], list[float]]:
        """Mean and deviation of each channel, red first, for pixels in 0 to 1."""
        white, order = 255 if self.scaling == "byte" else 1, -1 if self.bgr else 1
        mean, std = (
            [value / white for value in values[::order]] * (self.channels // len(values))
            for values in (self.mean, self.std)
        )
        return mean, std


class PipelineSettings(Settings):
    """How images are prepared."""

    modality: Modality = "neutral"
    """Which pipeline and augmentation to use. `neutral` suits mixed or other images."""
    crop_border: bool = False
    """`chest_xray`: cut off plain margins, such as collimation or padding."""
    equalise: bool = False
    """`chest_xray`: equalise the histogram."""
    colour_constancy: bool = True
    """`dermoscopy`: remove the lamp's colour cast (Shades of Grey)."""
    crop_foreground: bool = True
    """`mri`: cut off the air around the anatomy."""
    binning: bool = True
    """Average blocks of a large image's pixels before scaling and resizing, which is quicker."""
    whole_volume: bool | None = None
    """Resample all of a volume in physical space, and scale it as one. By default if the source has
    volumes, unless `slices` or `slice_span` is changed."""
    slice_spacing: float = Field(default=5.0, ge=0.01)
    """Millimetres: a whole volume is averaged into slabs of this thickness."""
    pixel_spacing: float | None = Field(default=None, ge=0.01)
    """Millimetres a pixel. By default the anatomy fills the image, in its true proportions."""
    most_slices: int = Field(default=64, ge=1, le=1024)
    """A longer volume gets thicker slabs, so that it has no more."""
    plane: Literal["axial", "coronal", "sagittal"] | None = None
    """Of the slabs. By default axial, but a thin sagittal or coronal stack keeps its own."""
    window: Names = ()
    """`ct`: `brain`, `subdural`, `soft_tissue`, `liver`, `lung`, `bone`, or `CENTRE/WIDTH` in
    Hounsfield units. Several become channels. By default a volume gets a blend that hides no
    tissue, and a single slice its file's window."""
    sequences: Names = ()
    """`mri`: these become channels. Each is a word in the name of one of a case's files or series,
    or the number of a volume in a 4-D scan."""
    slices: int = Field(default=16, ge=1)
    """Without `whole_volume`: the most slices taken from a volume, evenly spaced."""
    slice_span: float = Field(default=0.6, gt=0, le=1)
    """The central share of a volume that those slices come from."""
    volume_index: int | None = Field(default=None, ge=0)
    """Which volume of a 4-D scan to use, from 0. Needed only when a scan holds several."""
    own: OwnPreprocessing | None = None
    """An imported model's steps, which replace the modality's pipeline. They come with it."""

    @model_serializer(mode="wrap")
    def _omit_unused(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Stored fingerprints are made of this text, as it was before these keys were added."""
        added = ("own",) if self.whole_volume else ("own", "whole_volume", *_OF_WHOLE_VOLUMES)
        unused = {key for key in added if not self._changed(key)}
        return {key: value for key, value in serialise(self).items() if key not in unused}

    @model_validator(mode="after")
    def _refuse_options_without_effect(self) -> Self:
        for option, modality in _MODALITY_OF_OPTION.items():
            if self._changed(option) and self.modality != modality:
                raise ValueError(
                    f"{option} belongs to the {modality} pipeline, and the modality is "
                    f"{self.modality}. Remove it or change the modality."
                )
        whole = self._changed(*_OF_WHOLE_VOLUMES) or ["whole_volume"] * bool(self.whole_volume)
        sampled = self._changed(*_OF_SAMPLED_SLICES, "own")
        if whole and (sampled or self.whole_volume is False):
            other = sampled[0] if sampled else "whole_volume: false"
            raise ValueError(f"{whole[0]} is for whole volumes, and does not go with {other}.")
        for window in self.window:
            centre_and_width(window)
        if len(set(self.sequences)) < len(self.sequences):
            raise ValueError("sequences has a name twice.")
        if self.numbers_its_sequences and self.volume_index is not None:
            raise ValueError("sequences chooses the volumes by number, so leave volume_index out.")
        return self

    @property
    def stated_wholeness(self) -> bool | None:
        """`whole_volume`, or what the other options imply. None leaves it to the data."""
        if self._changed(*_OF_WHOLE_VOLUMES):
            return True
        return False if self._changed(*_OF_SAMPLED_SLICES, "own") else self.whole_volume

    @property
    def numbers_its_sequences(self) -> bool:
        """Whether they are volumes of one scan. A padded number, as in `0001`, is a file's name."""
        return bool(self.sequences) and all(re.fullmatch(r"0|[1-9]\d*", n) for n in self.sequences)

    def _changed(self, *options: str) -> list[str]:
        defaults = PipelineSettings.model_fields
        return [option for option in options if getattr(self, option) != defaults[option].default]


class Preprocessing(PipelineSettings):
    """A pipeline together with the size that the network takes."""

    image_size: int = Field(ge=16, le=2048)
    """Side of the square image, in pixels. An oblong input lies in its middle."""
    binning: bool = False
    """A model that does not state it was made without."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns that the network takes."""
        return self.own.image_size if self.own else (self.image_size, self.image_size)

    @property
    def channels(self) -> int:
        if self.own:
            return self.own.channels
        if (count := len(self.window or self.sequences)) > 1:
            return max(3, count)
        return 1 if self.modality in ("chest_xray", "mri", "ultrasound", "ct") else 3
