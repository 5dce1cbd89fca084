"""Where in an image a network found its evidence for a class.

Selvaraju et al., "Grad-CAM: Visual Explanations from Deep Networks via Gradient-based
Localization".
"""

import math
from typing import Any

import numpy as np
import torch
from monai.visualize import GradCAM
from torch import Tensor, nn

from medda.errors import InputError
from medda.models.backbones import AlexNet
from medda.models.network import Network

NO_FEATURE_MAP = (
    "Grad-CAM needs one feature map or grid of tokens, which this model's backbone does not show. "
    "Leave Grad-CAM out, or use a ResNet, a ViT or the like."
)


def heat_map(network: Network, image: Tensor, class_index: int) -> np.ndarray:
    """For one channels×size×size image, a size×size map that is 1 where the evidence peaks.

    It is 0 wherever a place speaks for the class no more than the image does on average.
    """
    tapped = _TappedNetwork(network, image.shape[-1]).eval()
    # MONAI's own normaliser would turn the map upside down, with 0 at the peak.
    cam = GradCAM(tapped, target_layers="tap", postprocessing=lambda heat: heat)
    with torch.enable_grad():
        heat = cam(image[None], class_idx=class_index)[0, 0].detach().cpu().numpy()
    network.zero_grad()
    # MONAI's hooks tie these to the graph in a cycle that the garbage collector cannot see.
    cam.nn_module.score = None
    cam.nn_module.activations.clear()
    return heat / heat.max() if heat.max() > 0 else heat


def log_odds(logits: Tensor) -> Tensor:
    """Each class against the rest. One logit alone says little: training fixes only their gaps."""
    itself = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
    return logits - logits[:, None].masked_fill(itself, -torch.inf).logsumexp(2)


class _TappedNetwork(nn.Module):
    """Routes one stage's output through `tap` as n×channels×rows×columns, as MONAI expects."""

    def __init__(self, network: Network, image_size: int) -> None:
        super().__init__()
        self.network = network
        self.tap = nn.Identity()
        backbone = network.get_submodule("encoder.backbone")
        self.stage_name = _last_spatial_stage(backbone, image_size)
        self.prefix_tokens = getattr(backbone, "num_prefix_tokens", 0)
        self.channels_last = getattr(backbone, "output_fmt", None) == "NHWC"
        self.reached = False

    def forward(self, images: Tensor) -> Tensor:
        stage = self.network.get_submodule(f"encoder.backbone.{self.stage_name}")
        with stage.register_forward_hook(self._reroute):
            logits = self.network(images)
        if not self.reached:
            raise InputError(NO_FEATURE_MAP)
        return log_odds(logits)

    def _reroute(self, stage: nn.Module, inputs: object, output: object) -> object:
        if not isinstance(output, Tensor):
            return output
        self.reached = True
        if output.ndim == 4:
            axis = 3 if self.channels_last else 1
            return self._through_tap(output.movedim(axis, 1)).movedim(1, axis)
        prefix, patches = output.tensor_split([self.prefix_tokens], dim=1)
        grid = patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
        return torch.cat([prefix, self._through_tap(grid).flatten(2).mT], dim=1)

    def _through_tap(self, maps: Tensor) -> Tensor:
        # The head has biases and may standardise, so a channel's level is arbitrary. Left in, it
        # can push the whole map below zero even for the predicted class.
        level = maps.detach().mean(dim=(2, 3), keepdim=True)
        # A fresh leaf has a gradient even in a frozen backbone.
        return self.tap((maps.detach() - level).contiguous().requires_grad_()) + level


def _last_spatial_stage(backbone: Any, image_size: int) -> str:
    """The deepest stage that has more than one position, all of which can reach the logits."""
    if isinstance(backbone, AlexNet):
        return "features.11"
    listed = getattr(backbone, "feature_info", [])
    stages = [stage["module"] for stage in listed if 2 * stage["reduction"] <= image_size]
    if getattr(backbone, "num_prefix_tokens", 0):
        stages = stages[:-1]  # After the last block, a class token has no more use for patches.
    if not stages:
        raise InputError(NO_FEATURE_MAP)
    return stages[-1]
