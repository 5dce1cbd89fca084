"""From a file of any supported format to pixels."""

from pathlib import Path

import numpy as np

from medda.errors import MeddaError
from medda.imaging.archives import read_entry
from medda.imaging.discovery import ref_for
from medda.imaging.raster import read_raster
from medda.imaging.refs import ImageRef, format_of
from medda.imaging.scan import DecodingError, Scan, UnreadableImageError, is_blank, reason_for


def read_image(path: str | Path, volume_index: int | None = None) -> np.ndarray:
    """An image as a viewer would show it: float32, channels × rows × columns, 0 to 1.

    Grey images have one channel and colour images three. A volume (NIfTI, a multi-frame file or
    the folder of a DICOM series) gives its middle slice; `read_scan` gives them all.
    """
    slices = read_scan(ref_for(path), volume_index=volume_index).pixels
    return slices[len(slices) // 2].copy()


def read_scan(
    ref: ImageRef,
    *,
    volume_index: int | None = None,
    least_side: int | None = None,
    physical: bool = False,
) -> Scan:
    """Decode every slice of a case, or raise `UnreadableImageError` with the reason.

    `volume_index` chooses among the volumes of a 4-D scan. With `least_side`, a large JPEG is
    decoded at a reduced size that keeps both sides at least that long, which is much quicker.
    With `physical`, a DICOM volume or CT is evenly spaced, and is not windowed.
    """
    try:
        scan = _decode(ref, volume_index, least_side, physical)
    except (MemoryError, MeddaError):  # No room in memory or in the cache is not the file's fault.
        raise
    except Exception as error:  # On damaged files, the decoding libraries raise all sorts.
        raise UnreadableImageError(ref.name, reason_for(error)) from error
    if all(map(is_blank, scan.pixels)):
        raise UnreadableImageError(ref.name, "it is constant: every pixel has the same value")
    return scan


def _decode(
    ref: ImageRef, volume_index: int | None, least_side: int | None, physical: bool
) -> Scan:
    if ref.members:
        raise DecodingError("it is a bag of several images; list each in a row of its own")
    path = ref.files[0]
    if path.stat().st_size == 0:
        raise DecodingError("the file is empty")
    if not path.is_file():
        raise DecodingError("it is not a regular file")
    match format_of(path):
        case "dicom":
            from medda.imaging.dicom import read_dicom  # pydicom and nibabel are slow to import.

            return read_dicom(ref.files, volume_index, physical)
        case "nifti":
            from medda.imaging.nifti import read_nifti

            return read_nifti(path, volume_index)
        case "npz":
            return read_entry(path, ref.item)
        case "raster":
            return read_raster(path, least_side)
    raise DecodingError("its format is not supported; convert it to DICOM, NIfTI, PNG or TIFF")
