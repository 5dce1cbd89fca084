"""From pixels to one feature vector per image."""

from typing import Any, Self

import torch
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from medda.errors import InputError
from medda.models.backbones import create_backbone
from medda.runs.card import Freeze

EARLY_SHARE = 0.6  # Of a backbone's stages; for a ResNet, everything through `layer2`.


class Encoder(nn.Module):
    """A backbone behind its own input normalisation.

    Takes (n, 1 or 3, size, size) in 0 to 1 and returns (n, width).
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, image_size: int, freeze: Freeze, weights: str) -> None:
        super().__init__()
        self.backbone: Any = create_backbone(name, image_size, weights)
        self.frozen = freeze == "all"
        self.has_tokens = isinstance(self.backbone, VisionTransformer)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, -1, 1, 1))
        if freeze == "early":
            self._freeze_early_stages()
        elif self.frozen:
            self.requires_grad_(False)
        self.to(memory_format=torch.channels_last)
        self.width = self._measure_width(name, image_size)

    def forward(self, pixels: Tensor) -> Tensor:
        images = ((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        if not (self.frozen and self.has_tokens):
            return self.backbone(images)
        # A class token that cannot be tuned misses local findings that the patches hold.
        tokens = self.backbone.forward_features(images)
        patches = tokens[:, self.backbone.num_prefix_tokens :].mean(dim=1)
        return torch.cat([self.backbone.forward_head(tokens), patches], dim=1)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def _freeze_early_stages(self) -> None:
        matcher = self.backbone.group_matcher(coarse=True)
        stages = group_parameters(self.backbone, matcher)
        for stage in sorted(stages)[: int(EARLY_SHARE * len(stages))]:
            for name in stages[stage]:
                self.backbone.get_parameter(name).requires_grad_(False)

    @torch.no_grad()
    def _measure_width(self, name: str, image_size: int) -> int:
        try:
            return int(self.eval()(torch.zeros(1, 1, image_size, image_size)).shape[1])
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{name} cannot take images of {image_size} pixels ({error}). "
                "Set another model.image_size."
            ) from error
