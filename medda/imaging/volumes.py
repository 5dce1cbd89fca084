"""A whole volume in physical space: slabs of one thickness, in one frame and on one scale.

A slice that is cropped and scaled alone loses its size and its brightness beside the others.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import affine_transform, uniform_filter

from medda.imaging.scan import PLANES, DecodingError, Scan, resize, to_viewing_space
from medda.imaging.settings import Preprocessing
from medda.imaging.steps import extent
from medda.imaging.windows import windowed

FEWEST_SLABS = 8
"""A small organ, or a file whose spacing is a placeholder, is not averaged into fewer."""
BRIGHT_TISSUE = 0.8
"""The shade of percentile 99. A small lesion may be brighter than all that is normal."""

_NORMALISED = (-64, 255)  # Values that all lie within have been windowed or standardised already.
_SAMPLED_VOXELS = 2**18


def is_cross_sectional(scan: Scan, settings: Preprocessing) -> bool:
    """Whether it is prepared here. The frames of any other scan go through a pipeline."""
    if settings.modality in ("mri", "ct"):
        return scan.pixels.shape[1] == 1 or bool(settings.window or settings.sequences)
    is_volume = len(scan.pixels) > 1 or bool(scan.is_ct)
    return settings.modality == "neutral" and scan.pixels.shape[1] == 1 and is_volume


def prepare_volume(
    sequences: Sequence[Scan], settings: Preprocessing, scanned: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Slabs × channels × size × size in 0 to 1, on the grid of the first of the sequences.

    Each channel is `scanned` by a simulated scanner, before it is cropped and scaled.
    """
    first = sequences[0]
    if any(one.pixels.shape[1] > 1 for one in sequences):
        raise DecodingError("it is in colour, and so is no CT or MR image")
    channels = []
    for scan in sequences:
        voxels, affine = _on_grid_of(first, scan), first.affine
        if settings.plane and affine is not None:
            voxels, affine = to_viewing_space(voxels, affine, PLANES[settings.plane])
        spacing = None if affine is None else np.linalg.norm(affine[:3, :3], axis=0)
        thickness = 1 if spacing is None else settings.slice_spacing / spacing[0]
        channels.append(_slabs(voxels, min(thickness, max(1, len(voxels) / FEWEST_SLABS))))
    slabs = np.stack(channels, axis=1)
    if units := _hounsfield_range(first, settings):
        slabs = windowed(units[0] + slabs * (units[1] - units[0]), settings.window)
    slabs = np.concatenate([scanned(one) for one in np.split(slabs, slabs.shape[1], 1)], axis=1)
    if settings.crop_foreground:
        slabs = _anatomy(slabs)
    slabs = _slabs(slabs, max(1, len(slabs) / settings.most_slices))
    if not units:
        slabs = _scaled(slabs)
    return _with_channels(_framed(slabs, spacing, settings), settings.channels)


def _on_grid_of(first: Scan, scan: Scan) -> np.ndarray:
    """Sequences are matched by the scanner's coordinates. Motion between them is not undone."""
    voxels, shape = scan.pixels[:, 0], first.pixels[:, 0].shape
    if first.affine is None or scan.affine is None:
        if voxels.shape != shape:
            raise DecodingError("its sequences differ in size, and do not state their positions")
        return voxels
    if voxels.shape == shape and np.allclose(scan.affine, first.affine, atol=1e-3):
        return voxels
    to_own = np.linalg.solve(scan.affine, first.affine)
    moved = affine_transform(voxels, to_own, output_shape=shape, order=1, mode="grid-constant")
    if not moved.any():
        raise DecodingError("its sequences lie in different places; register them to each other")
    return np.asarray(moved)


def _slabs(slices: np.ndarray, thickness: float) -> np.ndarray:
    """Means over `thickness` slices each, as a scanner with thicker slices would have measured.

    A slice counts by how much of it lies in the slab, and the last slab ends with the volume.
    """
    if abs(thickness - 1) < 1e-3:
        return slices
    edges = thickness * np.arange(max(1, round(len(slices) / thickness)) + 1.0)
    edges[-1] = len(slices)
    inside = np.diff((edges[:, None] - np.arange(len(slices))).clip(0, 1), axis=0)
    weights = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.stack([np.tensordot(row[row > 0], slices[row > 0], 1) for row in weights])


def _hounsfield_range(scan: Scan, settings: Preprocessing) -> tuple[float, float] | None:
    """What 0 and 1 stand for, in a scan that is to be windowed."""
    low, high = scan.value_range or (0, 0)
    is_wide = low < _NORMALISED[0] or high > _NORMALISED[1]
    if not settings.window:
        return (low, high) if scan.is_ct and is_wide and settings.modality != "mri" else None
    if scan.is_ct or (scan.is_ct is None and is_wide):
        return low, high
    raise DecodingError(
        "its values are not Hounsfield units, which preprocessing.window needs; give the CT's "
        "DICOM files or their NIfTI conversion"
    )


def _anatomy(slabs: np.ndarray) -> np.ndarray:
    """The box around it. Smoothing keeps a noisy scanner's air from widening that."""
    smooth = uniform_filter(slabs.max(axis=1), (1, 3, 3))
    low, dark, high = _percentiles(smooth, 0.5, 10, 99.5)
    margin = 0.15 * (high - low)
    tissue = smooth > min(dark, low + margin) + margin
    rows, columns = (tissue.mean(axis=across) > 0.05 for across in (2, 1))
    return slabs[extent(rows.any(axis=1)), :, extent(rows.any(axis=0)), extent(columns.any(axis=0))]


def _scaled(slabs: np.ndarray) -> np.ndarray:
    channels = []
    for voxels in slabs.swapaxes(0, 1):
        low, high = _percentiles(voxels, 0.5, 99)
        span = (high - low) / BRIGHT_TISSUE or np.ptp(voxels) or 1
        channels.append(((voxels - low) / span).clip(0, 1))
    return np.stack(channels, axis=1)


def _percentiles(voxels: np.ndarray, *percents: float) -> list[float]:
    step = round((voxels.size / _SAMPLED_VOXELS) ** 0.5) or 1
    return list(map(float, np.percentile(voxels[:, ::step, ::step], percents)))


def _framed(slabs: np.ndarray, spacing: np.ndarray | None, settings: Preprocessing) -> np.ndarray:
    """Square pixels, with the anatomy in the middle. It fills the frame or has the stated scale."""
    if settings.pixel_spacing and spacing is None:
        raise DecodingError("it states no spacing, which preprocessing.pixel_spacing needs")
    side = settings.image_size
    lengths = np.multiply(slabs.shape[2:], 1 if spacing is None else spacing[1:])
    shape = np.rint(lengths / (settings.pixel_spacing or lengths.max() / side)).clip(1).astype(int)
    resized = np.stack([resize(slab, *shape) for slab in slabs])
    top, left = np.maximum(shape - side, 0) // 2
    margins = ((gap // 2, gap - gap // 2) for gap in np.maximum(side - shape, 0))
    return np.pad(resized[..., top : top + side, left : left + side], [(0, 0), (0, 0), *margins])


def _with_channels(slabs: np.ndarray, count: int) -> np.ndarray:
    """Those that are missing get the mean of the others."""
    missing = slabs.mean(axis=1, keepdims=True).repeat(count - slabs.shape[1], axis=1)
    return np.concatenate([slabs, missing], axis=1)
