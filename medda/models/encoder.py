"""From pixels to one feature vector per image."""

import logging
from collections.abc import Callable
from itertools import groupby
from typing import Any, Self

import torch
import torch.nn.functional as F
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from medda.devices import is_mps
from medda.models.backbones import create_backbone, size_for_whole_patches, unfit_size
from medda.runs.card import Freeze

EARLY_SHARE = 0.6  # Of a backbone's stages; for a ResNet, everything through `layer2`.
CLASSIFIER_NOTE = (
    "Only the backbone is taken from the file in model.weights. Any classifier in that file is "
    "not used: a new one is trained on the source's labels."
)

log = logging.getLogger(__name__)


class Encoder(nn.Module):
    """A backbone behind its own input normalisation.

    Takes (n, 1 or 3, size, size) in 0 to 1 and returns (n, width). A backbone that cuts images
    into patches ignores the rows and columns left over, so images are enlarged until none are.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, image_size: int, freeze: Freeze, weights: str, *, may_enlarge: bool = True
    ) -> None:
        super().__init__()
        self.backbone: Any = create_backbone(name, image_size, weights)
        self.side = size_for_whole_patches(self.backbone, image_size) if may_enlarge else image_size
        self.enlarges = self.side != image_size
        if self.enlarges:
            self.backbone = create_backbone(name, self.side, weights)
            self.register_buffer("enlarged_to", torch.tensor(self.side))
        self.notes = () if weights in ("pretrained", "random") else (CLASSIFIER_NOTE,)
        for note in self.notes:
            log.warning(note)
        self.frozen = freeze == "all"
        self.has_tokens = isinstance(self.backbone, VisionTransformer)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, -1, 1, 1))
        if freeze == "early":
            self._freeze_early_stages()
        elif self.frozen:
            self.requires_grad_(False)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.register_forward_pre_hook(_contiguous_on_mps)
        self._lay_out_weights()
        self.width = self._measure_width(name, image_size)

    def forward(self, pixels: Tensor) -> Tensor:
        if self.enlarges:
            pixels = F.interpolate(pixels, (self.side, self.side), mode="bilinear")
        images = ((pixels - self.mean) / self.std).contiguous(memory_format=self._layout)
        if not (self.frozen and self.has_tokens):
            return self.backbone(images)
        # A class token that cannot be tuned misses local findings that the patches hold.
        tokens = self.backbone.forward_features(images)
        patches = tokens[:, self.backbone.num_prefix_tokens :].mean(dim=1)
        return torch.cat([self.backbone.forward_head(tokens), patches], dim=1)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    @property
    def _layout(self) -> torch.memory_format:
        # Channels last is faster, but on MPS its batch norm has wrong gradients (pytorch#175189).
        return torch.contiguous_format if is_mps(self.mean.device) else torch.channels_last

    def _lay_out_weights(self) -> None:
        for weight in (*self.backbone.parameters(), *self.backbone.buffers()):
            if weight.ndim == 4:
                weight.data = weight.data.to(memory_format=self._layout)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """torch has no public hook for a move to a device, nor calls `to` on a module's parts."""
        before = self._layout
        super()._apply(fn, recurse)
        if self._layout != before:
            self._lay_out_weights()
        return self

    def _freeze_early_stages(self) -> None:
        stages = _stages(self.backbone)
        for stage in stages[: int(EARLY_SHARE * len(stages))]:
            for name in stage:
                self.backbone.get_parameter(name).requires_grad_(False)

    @torch.no_grad()
    def _measure_width(self, name: str, image_size: int) -> int:
        try:
            return int(self.eval()(torch.zeros(1, 1, image_size, image_size)).shape[1])
        except (RuntimeError, AssertionError, ValueError) as error:
            raise unfit_size(name, image_size, error) from error


def _stages(backbone: Any) -> list[list[str]]:
    """The names of each stage's parameters, from the input onwards."""
    try:
        groups = group_parameters(backbone, backbone.group_matcher(coarse=True))
    except (AttributeError, AssertionError):  # timm names no stages for some families.
        names = (name for name, _ in backbone.named_parameters())
        return [list(stage) for _, stage in groupby(names, _top_block)]
    return [groups[number] for number in sorted(groups)]


def _top_block(parameter: str) -> list[str]:
    """`stages.2` of `stages.2.norm.bias`. Loose tokens and a stem's own layers count as one."""
    block, *rest = parameter.split(".")
    if not rest or block in ("stem", "patch_embed"):
        return ["stem"]
    return [block, rest[0]] if rest[0].isdigit() else [block]


def _contiguous_on_mps(layer: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor] | None:
    """Some backbones permute their maps, which MPS's batch norm gets as wrong as channels last."""
    return (inputs[0].contiguous(),) if is_mps(inputs[0].device) else None
