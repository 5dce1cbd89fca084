"""NIfTI volumes, in canonical orientation."""

import math
from pathlib import Path

import nibabel
import numpy as np

from medda.imaging.scan import DecodingError, Scan, check_size, choose_volume, stretch
from medda.imaging.volumes import to_viewing_order

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


def read_nifti(path: Path, volume_index: int | None) -> Scan:
    """Decode one volume, scaled from its least to its greatest value."""
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise DecodingError("it holds CIFTI surface data and no volume")
    space, series = image.shape[:3], image.shape[3:]
    shape = (*space, 1, 1)[:3]
    thinnest, rows, columns = sorted(shape)
    check_size(rows, columns, thinnest)
    if image.get_data_dtype().kind not in "iuf":
        raise DecodingError("its voxels are complex or coloured; save their magnitude instead")
    chosen = choose_volume(math.prod(series), volume_index)
    position = np.unravel_index(chosen, series, order="F") if series else ()
    voxels = np.array(image.dataobj[(..., *position)], dtype=np.float32).reshape(shape)
    slices = to_viewing_order(stretch(voxels), _RAS_TO_LPS @ image.affine[:3, :3])
    return Scan.of(slices[:, None])
