"""Gaussian kernels from inner products, in memory that is independent of the features' width."""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor

SMALLEST_BANDWIDTH = 1e-30


def squared_distances(rows: Tensor) -> Tensor:
    """D_ij = ‖x_i − x_j‖², from N×d to N×N."""
    # Inner products lose precision far from the origin. Moving to one row before centring
    # makes identical rows exactly zero, which their rounded mean alone would not.
    moved = rows - rows[0].detach()
    centred = moved - moved.mean(0).detach()
    products = centred @ centred.T
    lengths = products.diagonal()
    return (lengths[:, None] + lengths - 2 * products).clamp_min(0)


def usable_bandwidth(mean_distance: Tensor) -> Tensor:
    """Detach it. Where all rows coincide any bandwidth gives the same kernel, so 1 stands in."""
    return torch.where(mean_distance > SMALLEST_BANDWIDTH, mean_distance.detach(), 1)


def gaussian_sum(distances: Tensor, bandwidth: Tensor | float, scales: Iterable[float]) -> Tensor:
    """Σ_s exp(−D / (s · bandwidth))."""
    exponents = -distances / bandwidth
    return reduce(torch.add, ((exponents / scale).exp() for scale in scales))
