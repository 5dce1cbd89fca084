"""NIfTI and Analyze volumes, in canonical orientation."""

import math
from pathlib import Path

import nibabel
import numpy as np
from nibabel.analyze import AnalyzeImage
from nibabel.arrayproxy import ArrayProxy

from medda.imaging.refs import other_half
from medda.imaging.scan import (
    DecodingError,
    Scan,
    check_size,
    choose_volume,
    damaged,
    require_held,
    stretch_range,
    to_viewing_order,
    to_viewing_space,
)

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_MILLIMETRES = {1: 1000, 3: 0.001}  # In a metre and a micron, by their codes in `xyzt_units`.
_AIR = (-1100, -900)
_LEAST_AIR_IN_CT = 0.01


def read_nifti(path: Path, volume_index: int | None) -> Scan:
    """Decode one volume, scaled from its least to its greatest value."""
    image = open_nifti(path)
    series = image.shape[3:]
    chosen = choose_volume(math.prod(series), volume_index)
    position = np.unravel_index(chosen, series, order="F") if series else ()
    voxels = np.array(image.dataobj[(..., *position)], dtype=np.float32)
    voxels = voxels.reshape(volume_shape(image))
    sample = voxels[::4, ::4, ::4]
    has_air = np.mean((_AIR[0] < sample) & (sample < _AIR[1])) > _LEAST_AIR_IN_CT
    value_range, affine = stretch_range(voxels), np.eye(4)
    affine[:3] = _RAS_TO_LPS @ image.affine[:3] * _unit(image)
    slices, affine = to_viewing_space(voxels, affine)
    return Scan(
        slices[:, None],
        affine=affine if min(slices.shape) > 1 else None,
        value_range=value_range,
        is_ct=bool(has_air) or None,
    )


def _unit(image: AnalyzeImage) -> float:
    return _MILLIMETRES.get(int(image.header.get("xyzt_units", 0)) & 7, 1)


def open_nifti(path: Path) -> AnalyzeImage:
    """A file or a pair whose voxels are safe to load. In nibabel, NIfTI is a kind of Analyze."""
    if (other := other_half(path)) and not other.is_file():
        raise DecodingError(f"it is half of a pair, and {other.name} is missing; restore that file")
    try:
        image = nibabel.load(path, mmap=False)
    except MemoryError as error:  # Only the header has been read.
        raise damaged("its header announces an extension that is too large to read") from error
    if not isinstance(image, AnalyzeImage):
        raise DecodingError("it holds CIFTI surface data and no volume")
    if not isinstance(image, nibabel.Nifti1Pair) and image.header["orient"] not in (b"", b"0"):
        raise DecodingError(
            "it is an Analyze volume whose orientation programs disagree about; convert it to NIfTI"
        )
    thinnest, rows, columns = sorted(volume_shape(image))
    check_size(rows, columns, thinnest)
    if image.get_data_dtype().kind not in "iuf":
        raise DecodingError("its voxels are complex or coloured; save their magnitude instead")
    assert isinstance(image.dataobj, ArrayProxy)
    end = image.dataobj.offset + math.prod(image.shape) * image.get_data_dtype().itemsize
    with image.file_map["image"].get_prepare_fileobj() as file:
        file.seek(end - 1)
        # Reading past the end makes gzip compare its checksum, which nibabel never does.
        require_held(1, len(file.read(2)))
    return image


def volume_shape(image: AnalyzeImage) -> tuple[int, ...]:
    return (*image.shape, 1, 1)[:3]


def as_slices(volume: np.ndarray, image: AnalyzeImage) -> np.ndarray:
    """A view of one of the image's volumes, as slices × 1 × rows × columns."""
    return to_viewing_order(volume, _RAS_TO_LPS @ image.affine[:3, :3])[:, None]
