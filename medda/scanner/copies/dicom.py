"""DICOM copies: derived objects with new UIDs, which hold the corrupted image as displayed."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, dcmwrite
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from medda.imaging.dicom_series import Frame, arrange
from medda.imaging.dicom_tags import read_header
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef
from medda.imaging.volumes import to_viewing_order
from medda.scanner.copies.raster import quantise
from medda.scanner.virtual import VirtualScanner

_LONGEST_DESCRIPTION = 1024

# These described the old stored values. The new ones are brightness, from 0 to 65535.
_RESET = {
    "RescaleSlope": 1,
    "RescaleIntercept": 0,
    "RescaleType": "US",
    "WindowCenter": 2**15,
    "WindowWidth": 2**16,
    "PresentationLUTShape": "IDENTITY",
}
_STALE = (
    "LUTSequence", "VOILUTFunction", "WindowCenterWidthExplanation", "PaletteColorLookupTable",
    "PixelPadding", "ImagePixelValue", "PixelValueInSeries", "RealWorldValueMappingSequence",
    "IconImageSequence", "ExtendedOffsetTable",
)  # fmt: skip
"""Parts of the keywords of the elements that are removed."""


def copy_dicom(copy_of: Mapping[Path, Path], scanner: VirtualScanner) -> list[str]:
    """Copy one file or one series, given each file's new path, frame for frame."""
    headers = {path: read_header(path) for path in copy_of}
    frames = [
        Frame(path, header, number)
        for path, header in headers.items()
        for number in range(int(header.get("NumberOfFrames") or 1) or 1)
    ]
    stored: dict[Path, dict[int, np.ndarray]] = defaultdict(dict)
    digests = []
    for index in range(len(frames) // len(arrange(frames, 0)[0])):
        ordered, directions = arrange(frames, index)
        files = tuple(dict.fromkeys(frame.path for frame in ordered))
        scan = read_scan(ImageRef(files), volume_index=index)
        digests.append(scan.digest)
        planes = _as_stored(scanner(scan.pixels, scan.digest), ordered, directions)
        for frame, plane in zip(ordered, planes, strict=True):
            stored[frame.path][frame.number] = plane
    for position, (path, dataset) in enumerate(headers.items()):
        _replace_pixels(dataset, [plane for _, plane in sorted(stored[path].items())])
        _mark_derived(dataset, scanner, f"{digests[0]}/{position}")
        dcmwrite(copy_of[path], dataset, enforce_file_format=True)
    return digests


def _as_stored(
    pixels: np.ndarray, frames: list[Frame], directions: np.ndarray | None
) -> np.ndarray:
    """Turn slices in the viewer's order back into one plane for each of `frames`."""
    if pixels.shape[1] == 3:
        return quantise(pixels, np.uint8)
    viewed = quantise(pixels, np.uint16)[..., 0]
    if directions is None:
        return viewed
    planes = np.empty((len(frames), frames[0].header.Rows, frames[0].header.Columns), np.uint16)
    to_viewing_order(planes, directions)[:] = viewed
    return planes


def _replace_pixels(dataset: Dataset, planes: list[np.ndarray]) -> None:
    if "VOILUTSequence" in dataset:  # A window takes the table's place.
        dataset.WindowCenter, dataset.WindowWidth = _RESET["WindowCenter"], _RESET["WindowWidth"]
    dataset.walk(_forget_old_values)
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    array = planes[0] if len(planes) == 1 else np.stack(planes)
    is_grey = planes[0].ndim == 2
    states_frame_count = "NumberOfFrames" in dataset
    dataset.set_pixel_data(
        array, "MONOCHROME2" if is_grey else "RGB", 8 * array.itemsize, generate_instance_uid=False
    )
    if states_frame_count:
        dataset.NumberOfFrames = len(planes)


def _forget_old_values(parent: Dataset, element: DataElement) -> None:
    if element.keyword in _RESET:
        element.value = _RESET[element.keyword]
    elif element.keyword == "FrameType":
        element.value = _derived(element.value)
    elif element.keyword != "FrameVOILUTSequence" and any(s in element.keyword for s in _STALE):
        del parent[element.tag]


def _mark_derived(dataset: Dataset, scanner: VirtualScanner, identity: str) -> None:
    def new_uid(keyword: str, *more: str) -> str:
        return generate_uid(entropy_srcs=[scanner.key, keyword, str(dataset.get(keyword)), *more])

    if dataset.get("SOPClassUID") and dataset.get("SOPInstanceUID"):
        original = Dataset()
        original.ReferencedSOPClassUID = dataset.SOPClassUID
        original.ReferencedSOPInstanceUID = dataset.SOPInstanceUID
        dataset.SourceImageSequence = [original]
    dataset.SOPClassUID = dataset.get("SOPClassUID") or SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = new_uid("SOPInstanceUID", identity)
    # A study of its own keeps an archive from filing the copy among the patient's real images.
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, keyword, new_uid(keyword, "" if dataset.get(keyword) else identity))
    dataset.ImageType = _derived(dataset.get("ImageType"))
    description = f"Simulated scanner (medda). Not for clinical use. {json.dumps(scanner.steps)}"
    dataset.DerivationDescription = description[:_LONGEST_DESCRIPTION]


def _derived(image_type: str | Sequence[str] | None) -> list[str]:
    values = [image_type] if isinstance(image_type, str) else list(image_type or [])
    return ["DERIVED", *(values[1:] or ["SECONDARY"])]
