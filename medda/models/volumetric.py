"""MONAI's 3-D networks, as backbones that take a whole volume."""

from typing import Any

import torch
from torch import Tensor, nn

from medda.models.backbone_names import RESNETS_3D
from medda.models.wrapper import Wrapper
from medda.runs.card import VOLUMETRIC

DEPTH = 32
"""The fewest slices that a DenseNet's strides leave one of."""


class VolumeBackbone(Wrapper):
    """Takes slices stacked along the channels, and repeats or skips some to its depth."""

    def forward(self, stacked: Tensor) -> Tensor:
        slices, depth = stacked.unflatten(1, (-1, self.channels)), self.arguments["depth"]
        middles = 2 * torch.arange(depth, device=stacked.device) + 1
        volumes = slices.index_select(1, middles * slices.shape[1] // (2 * depth))
        return self.network(volumes.transpose(1, 2).contiguous())

    @property
    def channels(self) -> int:
        return int(self.arguments["channels"])


def volume_backbone(name: str, arguments: dict[str, Any]) -> VolumeBackbone:
    """With random weights. `arguments` has the `channels` of a slice, and may have the `depth`."""
    from monai.networks import nets

    arguments = {"depth": DEPTH} | arguments
    channels, kind = arguments["channels"], name.removeprefix(VOLUMETRIC)
    if kind in RESNETS_3D:
        # MONAI's default keeps the full size through the stem, which costs eight times as much.
        network = getattr(nets, kind)(
            n_input_channels=channels, conv1_t_stride=2, feed_forward=False
        )
    else:
        network = getattr(nets, kind)(spatial_dims=3, in_channels=channels, out_channels=1)
        network.class_layers.out = nn.Identity()
    return VolumeBackbone(network, arguments, mean=[0.5], std=[0.25])
