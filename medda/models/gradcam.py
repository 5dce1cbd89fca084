"""Where in an image a network found its evidence for a class.

Selvaraju et al., "Grad-CAM: Visual Explanations from Deep Networks via Gradient-based
Localization".
"""

import math
import re
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.visualize import GradCAM
from torch import Tensor, nn

from medda.errors import InputError
from medda.models.backbones import AlexNet
from medda.models.imported.headless import middle
from medda.models.network import Network
from medda.models.wrapper import Wrapper

NO_FEATURE_MAP = (
    "Grad-CAM needs one feature map or grid of tokens, which this model's backbone does not show. "
    "Leave Grad-CAM out, or use a ResNet, a ViT or the like."
)


def heat_map(network: Network, image: Tensor, class_index: int) -> np.ndarray:
    """For one channels×size×size image, a size×size map that is 1 where the evidence peaks.

    It is 0 wherever a place speaks for the class no more than the image does on average.
    """
    imported = network.head.architecture.imported
    side, seen = image.shape[-1], middle(image[None], *imported.shape[1:])[0] if imported else image
    tapped = _TappedNetwork(network, seen).eval()
    # MONAI's own normaliser would turn the map upside down, with 0 at the peak.
    cam = GradCAM(tapped, target_layers="tap", postprocessing=lambda heat: heat)
    with torch.enable_grad():
        heat = cam(seen[None], class_idx=class_index)[0, 0].detach().cpu().numpy()
    network.zero_grad()
    # MONAI's hooks tie these to the graph in a cycle that the garbage collector cannot see.
    cam.nn_module.score = None
    cam.nn_module.activations.clear()
    heat = np.pad(heat, [(gap // 2, gap - gap // 2) for gap in side - np.array(heat.shape)])
    return heat / heat.max() if heat.max() > 0 else heat


def log_odds(logits: Tensor) -> Tensor:
    """Each class against the rest. One logit alone says little: training fixes only their gaps."""
    itself = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
    return logits - logits[:, None].masked_fill(itself, -torch.inf).logsumexp(2)


class _TappedNetwork(nn.Module):
    """Routes one stage's output through `tap` as n×channels×rows×columns, as MONAI expects."""

    def __init__(self, network: Network, image: Tensor) -> None:
        super().__init__()
        self.network = network
        self.tap = nn.Identity()
        backbone = network.get_submodule("encoder.backbone")
        if isinstance(backbone, Wrapper):
            self.stage_name, self.prefix_tokens, self.channels_last = _by_running(network, image)
        else:
            self.stage_name = _last_spatial_stage(backbone, image.shape[-1])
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


@torch.no_grad()
def _by_running(network: Network, image: Tensor) -> tuple[str, int, bool]:
    """For a backbone that lists no stages: the stage, its prefix tokens, and its channels' place.

    It is the last layer that gives a map or, of a stack of blocks on tokens, the last but one.
    """
    backbone, shapes = network.get_submodule("encoder.backbone"), dict[str, torch.Size]()

    def record(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            shapes[name] = output.shape

    with ExitStack() as hooks:
        for name, layer in backbone.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        network.eval()(image[None])
    blocks = [n for n, shape in shapes.items() if len(shape) == 3 and re.search(r"[._]\d+$", n)]
    if blocks := [name for name in blocks if name.count(".") == blocks[-1].count(".")][:-1]:
        tokens = shapes[blocks[-1]][1]
        if image.shape[1] != image.shape[2]:
            raise InputError(NO_FEATURE_MAP)
        return blocks[-1], tokens - math.isqrt(tokens) ** 2, False
    if not (maps := [n for n, shape in shapes.items() if len(shape) == 4 and min(shape[1:]) > 1]):
        raise InputError(NO_FEATURE_MAP)
    _, first, second, third = shapes[maps[-1]]
    return maps[-1], 0, first == second != third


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
