"""NIfTI copies, with the original's affine, axis order and intensity range but not its text."""

from pathlib import Path

import nibabel
import numpy as np

from medda.imaging.nifti import as_slices, open_nifti, volume_shape
from medda.imaging.scan import Scan, stretch
from medda.scanner.virtual import VirtualScanner


def copy_nifti(source: Path, copy: Path, scanner: VirtualScanner) -> list[str]:
    """Every volume of a 4-D file is corrupted, each with a draw of its own."""
    image = open_nifti(source)
    voxels = image.get_fdata(dtype=np.float32)
    volumes = voxels.reshape(*volume_shape(image), -1, order="F")
    digests = []
    for volume in np.moveaxis(volumes, -1, 0):
        finite = volume[np.isfinite(volume)]
        # A view of the volume, so that writing to it undoes the reorientation.
        slices = as_slices(stretch(volume), image)
        digests.append(Scan.of(slices).digest)
        slices[:] = finite.min() + np.ptp(finite) * scanner(slices, digests[-1])
    voxels = volumes.reshape(image.shape, order="F")
    if isinstance(image, nibabel.Nifti1Pair):
        result = type(image)(voxels, None, image.header)
    else:  # An Analyze header has fields for the patient, and none for the affine.
        result = nibabel.Nifti1Pair(voxels, image.affine)
    result.set_data_dtype(np.float32)
    header = result.header
    header.extensions.clear()  # Converters put whole DICOM headers there.
    header["vox_offset"] = 0
    for field, value in header.items():
        if value.dtype.kind == "S" and field != "magic":
            header[field] = b""
    header["descrip"] = "Simulated scanner (medda). Not for clinical use."
    result.to_filename(copy)
    return digests
