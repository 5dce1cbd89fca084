"""Writing a corrupted copy of a case in its own format, which is the reverse of decoding it."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import cv2
import imagecodecs
import nibabel
import numpy as np
from PIL import Image

from medda.imaging.archives import archive_entries
from medda.imaging.nifti import as_slices, open_nifti, volume_shape
from medda.imaging.raster import read_jpeg_header
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef, format_of
from medda.imaging.scan import Scan, quantise, stretch
from medda.progress import track
from medda.scanner.dicom_copies import copy_dicom
from medda.scanner.virtual import VirtualScanner

_FINEST_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 100),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]
_ENCODINGS = {
    "JPEG": (".jpg", _FINEST_JPEG),
    "MPO": (".jpg", _FINEST_JPEG),  # Pillow's name for a phone's JPEG that has a preview.
    "PNG": (".png", []),
    "TIFF": (".tiff", []),
    "BMP": (".bmp", []),
    "WEBP": (".webp", [cv2.IMWRITE_WEBP_QUALITY, 101]),  # Past 100 is lossless.
}


def copy_case(
    ref: ImageRef, copy_of: Mapping[Path, Path], scanner: VirtualScanner, patient: str
) -> list[str]:
    """Given each file's new path, return the digests that the scanner drew from, one a volume."""
    scan = read_scan(ref, volume_index=0)  # It also explains what is wrong with a damaged file.
    source, copy = next(iter(copy_of.items()))
    copy.parent.mkdir(parents=True, exist_ok=True)
    match format_of(source):
        case "dicom":
            return copy_dicom(copy_of, scanner, patient)
        case "nifti":
            return _copy_nifti(source, copy, scanner)
        case "raster":
            _copy_raster(source, copy, scan, scanner)
        case "npz":
            with suppress(FileExistsError):  # The first of its entries copies them all.
                _copy_archive(source, copy, scanner)
    return [scan.digest]


def _copy_nifti(source: Path, copy: Path, scanner: VirtualScanner) -> list[str]:
    """With the original's affine, axis order and intensity range, but not its text.

    Every volume of a 4-D file is corrupted, each with a draw of its own.
    """
    image = open_nifti(source)
    voxels = image.get_fdata(dtype=np.float32)
    volumes = voxels.reshape(*volume_shape(image), -1, order="F")
    digests = []
    for volume in np.moveaxis(volumes, -1, 0):
        finite = volume[np.isfinite(volume)]
        # A view of the volume, so that writing to it undoes the reorientation.
        slices = as_slices(stretch(volume), image)
        digests.append(Scan(slices).digest)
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


def _copy_raster(source: Path, copy: Path, scan: Scan, scanner: VirtualScanner) -> None:
    """Upright, without metadata, and with as little loss as the format allows."""
    pages = _corrupt_to_integers(scan, scanner)
    header = read_jpeg_header(source.read_bytes())
    if header and not header.suits_pillow:
        bits = 8 * pages.itemsize
        copy.write_bytes(
            imagecodecs.jpeg8_encode(pages[0].copy(), lossless=True, bitspersample=bits)
        )
        return
    with Image.open(source) as image:
        suffix, options = _ENCODINGS[str(image.format)]
    # OpenCV writes it, since Pillow has no 16-bit colour.
    blue_first = [np.ascontiguousarray(page[..., ::-1]) for page in pages]
    copy.write_bytes(cv2.imencodemulti(suffix, blue_first, options)[1].tobytes())


def _copy_archive(source: Path, copy: Path, scanner: VirtualScanner) -> None:
    """Corrupt every image in the archive. Labels are kept; other arrays could name patients."""
    entries_of = defaultdict(list)
    with ZipFile(copy, "x", ZIP_DEFLATED) as archive, ZipFile(source) as original:
        for entry in archive_entries(source):
            entries_of[f"{str(entry.item).rpartition('/')[0]}.npy"].append(entry)
        for name in original.namelist():
            entries = entries_of.get(name)
            if not entries and not name.endswith("labels.npy"):
                continue
            with archive.open(name, "w", force_zip64=True) as member:
                if entries:
                    scans = track(map(read_scan, entries), "Corrupting", total=len(entries))
                    np.save(member, [_corrupt_to_integers(s, scanner).squeeze() for s in scans])
                else:
                    shutil.copyfileobj(original.open(name), member)


def _corrupt_to_integers(scan: Scan, scanner: VirtualScanner) -> np.ndarray:
    """Slices × rows × columns × channels, in 8 bits, or in 16 if the original needs more."""
    levels = scan.pixels * 255
    is_shallow = np.abs(levels - np.rint(levels)).max() < 1e-3
    corrupted = scanner(scan.pixels, scan.digest)
    return quantise(corrupted, np.uint8 if is_shallow else np.uint16).transpose(0, 2, 3, 1)
