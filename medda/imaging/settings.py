"""How a file becomes a tensor. These settings travel with the model."""

from typing import Literal

from pydantic import Field

from medda.settings import Settings

Modality = Literal["chest_xray", "dermoscopy", "mri", "neutral"]


class PipelineSettings(Settings):
    """How images are prepared."""

    modality: Modality = "neutral"
    """Which pipeline and augmentation to use. `neutral` suits mixed or other images."""


class Preprocessing(PipelineSettings):
    """A pipeline together with the size that the network takes."""

    image_size: int = Field(ge=16, le=2048)
    """Side of the square image, in pixels."""

    @property
    def channels(self) -> int:
        return 1 if self.modality in ("chest_xray", "mri") else 3
