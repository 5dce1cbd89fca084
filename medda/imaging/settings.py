"""How a file becomes a tensor. These settings travel with the model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from medda.settings import Settings

Modality = Literal[
    "chest_xray", "dermoscopy", "mri", "fundus", "ultrasound", "microscopy", "ct", "neutral"
]

_MODALITY_OF_OPTION = {
    "crop_border": "chest_xray",
    "equalise": "chest_xray",
    "colour_constancy": "dermoscopy",
    "crop_foreground": "mri",
}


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
    slices: int = Field(default=16, ge=1)
    """The most slices taken from a volume, evenly spaced."""
    slice_span: float = Field(default=0.6, gt=0, le=1)
    """The central share of a volume that those slices come from."""
    volume_index: int | None = Field(default=None, ge=0)
    """Which volume of a 4-D scan to use, from 0. Needed only when a scan holds several."""

    @model_validator(mode="after")
    def _refuse_options_without_effect(self) -> Self:
        for option, modality in _MODALITY_OF_OPTION.items():
            changed = getattr(self, option) != PipelineSettings.model_fields[option].default
            if changed and self.modality != modality:
                raise ValueError(
                    f"{option} belongs to the {modality} pipeline, and the modality is "
                    f"{self.modality}. Remove it or change the modality."
                )
        return self


class Preprocessing(PipelineSettings):
    """A pipeline together with the size that the network takes."""

    image_size: int = Field(ge=16, le=2048)
    """Side of the square image, in pixels."""

    @property
    def channels(self) -> int:
        return 1 if self.modality in ("chest_xray", "mri", "ultrasound", "ct") else 3
