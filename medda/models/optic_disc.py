"""A close-up of a fundus photograph's optic disc, made inside the network so that exports have it.

Glaucoma shows in a fiftieth of the picture. Given the whole, a network learns how a hospital frames
its glaucoma patients instead.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# Lengths are shares of the picture's side.
FIELD = 0.25
DISC_SPREAD = 0.025
SURROUND_SPREAD = 0.08
SURROUND_DISTANCE = 0.1

SEARCH_SIDE = 98
LEAST_LIGHT = 0.06
USUAL_COLOUR = (0.7, 0.45, 0.3)
USUAL_CONTRAST = 0.13


def close_up(images: Tensor, side: int) -> Tensor:
    """From n × channels × size × size in 0 to 1, the discs at `side` pixels, in one colour."""
    with torch.autocast(images.device.type, enabled=False):
        images = images.float().expand(-1, 3, -1, -1)
        places = FIELD * _places(side, images)
        grid = torch.stack(torch.meshgrid(places, places, indexing="xy"), dim=-1)
        grid = grid + find_disc(images)[:, None, None]
        cut = F.grid_sample(images, grid, align_corners=False)
        lit = F.grid_sample(_lit(images), grid, align_corners=False)
        # The camera's rim would show where in the picture the disc lay.
        cut = torch.lerp(_local_mean(cut, lit, SURROUND_SPREAD), cut, lit)
        cut = cut - cut.mean(dim=(2, 3), keepdim=True)
        contrast = (cut.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-4).sqrt()
        colour = images.new_tensor(USUAL_COLOUR).view(3, 1, 1)
        return (colour + cut * USUAL_CONTRAST / contrast).clamp(0, 1)


def find_disc(images: Tensor) -> Tensor:
    """Each disc's x and y, from -1 to 1. It outshines its surround on every side; glare at the
    rim does not."""
    small = F.interpolate(images, (SEARCH_SIDE, SEARCH_SIDE), mode="bilinear")
    lit, places = _lit(small), _places(SEARCH_SIDE, small)
    yellow = small[:, :1] / 2 + small[:, 1:2]
    centre = _local_mean(yellow, lit, DISC_SPREAD) * lit
    above_all = (centre - _brightest_around(centre)).clamp(min=0)
    above_mean = centre - _local_mean(yellow, lit, SURROUND_SPREAD)
    near_the_horizon = torch.exp(-((places[:, None] / 0.8) ** 2))
    score = ((above_all + above_mean / 5) * lit * near_the_horizon).flatten(1)
    # Nearly the peak. The peak itself could jump with the last bits, and so between devices.
    weights = (60 * score / score.amax(dim=1, keepdim=True).clamp(min=1e-3)).softmax(dim=1)
    weights = weights.unflatten(1, (SEARCH_SIDE, SEARCH_SIDE))
    return torch.stack([(weights.sum(dim=axis) * places).sum(dim=1) for axis in (1, 2)], dim=1)


def _lit(images: Tensor) -> Tensor:
    """1 inside the camera's field of view, short of its soft rim."""
    rim = max(1, images.shape[-1] // 49)
    dark = F.pad((images.amax(dim=1, keepdim=True) < LEAST_LIGHT).float(), [rim] * 4, value=1)
    return 1 - F.max_pool2d(dark, 2 * rim + 1, stride=1)


def _local_mean(values: Tensor, lit: Tensor, spread: float) -> Tensor:
    """A Gaussian blur of what is lit."""
    places = _places(values.shape[-1], values) / 2
    blur = torch.exp(-(((places[:, None] - places) / spread) ** 2) / 2)
    return blur @ (values * lit) @ blur / (blur @ lit @ blur + 1e-6)


def _brightest_around(values: Tensor) -> Tensor:
    reach = round(SURROUND_DISTANCE * SEARCH_SIDE)
    padded = F.pad(values, [reach] * 4)
    angles = [turn * math.pi / 4 for turn in range(8)]
    starts = [[round(reach * (1 + along(one))) for along in (math.sin, math.cos)] for one in angles]
    around = [padded[..., y : y + SEARCH_SIDE, x : x + SEARCH_SIDE] for y, x in starts]
    return torch.stack(around).amax(dim=0)


def _places(side: int, like: Tensor) -> Tensor:
    """The pixels' centres, from -1 to 1."""
    return torch.linspace(1 / side - 1, 1 - 1 / side, side, device=like.device)
