"""NIfTI copies, with the original's header, affine, axis order and intensity range."""

from pathlib import Path

import nibabel
import numpy as np

from medda.imaging.scan import Scan, stretch
from medda.imaging.volumes import to_viewing_order
from medda.scanner.virtual import VirtualScanner


def copy_nifti(source: Path, copy: Path, scanner: VirtualScanner) -> list[str]:
    """Every volume of a 4-D file is corrupted, each with a draw of its own."""
    image = nibabel.load(source, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    voxels = image.get_fdata(dtype=np.float32)
    volumes = voxels.reshape(*(*image.shape, 1)[:3], -1, order="F")
    directions = image.affine[:3, :3] * [[-1], [-1], [1]]  # From NIfTI's RAS to DICOM's LPS.
    digests = []
    for volume in np.moveaxis(volumes, -1, 0):
        finite = volume[np.isfinite(volume)]
        # A view of the volume, so that writing to it undoes the reorientation.
        slices = to_viewing_order(stretch(volume), directions)[:, None]
        digests.append(Scan.of(slices).digest)
        slices[:] = finite.min() + np.ptp(finite) * scanner(slices, digests[-1])
    result = type(image)(volumes.reshape(image.shape, order="F"), None, image.header)
    result.set_data_dtype(np.float32)
    result.header["descrip"] = "Simulated scanner (medda). Not for clinical use."
    result.to_filename(copy)
    return digests
