"""Turning a volume to the radiologist's view, and choosing its slices."""

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

_AXIAL = 2
_SLAB_RATIO = 3


def to_viewing_order(voxels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """View a 3-D array as slices × rows × columns, however it was stored.

    Column `i` of `directions` is the way that axis `i` runs in DICOM's patient coordinates
    (left, posterior, superior). An oblique volume takes the nearest axes and is not resampled.
    Slices are axial, unless the volume is a thin sagittal or coronal stack, which would give
    axial pictures only a few pixels wide.
    """
    affine = np.eye(4)
    affine[:3, :3] = directions
    voxels = apply_orientation(voxels, io_orientation(affine))
    fewest, next_fewest, _ = np.argsort(voxels.shape)
    is_slab = voxels.shape[fewest] * _SLAB_RATIO <= voxels.shape[next_fewest]
    across = int(fewest) if is_slab else _AXIAL
    slices = np.moveaxis(voxels, across, 0).swapaxes(1, 2)
    return slices if across == _AXIAL else slices[:, ::-1]  # The head is at the top.


def choose_slices(pixels: np.ndarray, most: int, span: float) -> np.ndarray:
    """Up to `most` slices, evenly spaced over the central `span` of those that are not blank."""
    if len(pixels) == 1:
        return pixels
    filled = np.flatnonzero([not is_blank(one_slice) for one_slice in pixels])
    margin = int(len(filled) * (1 - span) / 2)
    central = filled[margin : len(filled) - margin]
    count = min(most, len(central))
    return pixels[central[(2 * np.arange(count) + 1) * len(central) // (2 * count)]]


def is_blank(image: np.ndarray) -> bool:
    """Whether a channels × rows × columns image is all one colour."""
    return bool((image == image[:, :1, :1]).all())
