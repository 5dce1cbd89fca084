"""DICOM copies: derived objects that hold the corrupted image as displayed, and name nobody."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, dcmwrite
from pydicom.datadict import dictionary_VR, keyword_for_tag
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import STR_VR

from medda.imaging.dicom import list_frames
from medda.imaging.dicom_series import Frame, arrange
from medda.imaging.dicom_tags import text
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef
from medda.imaging.scan import quantise, to_viewing_order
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
    "PixelPadding", "RealWorldValueMappingSequence",
)  # fmt: skip
"""Parts of the keywords of the elements that are removed."""


# What survives is listed, since a name can turn up in any free text or private element.
_GROUPS_KEPT = (0x0008, 0x0010, 0x0018, 0x0020, 0x0022, 0x0028, 0x0054, 0x2050, 0x5200)
_SEQUENCES_KEPT = {
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
    "DimensionOrganizationSequence", "DimensionIndexSequence", "AnatomicRegionSequence",
    "ViewCodeSequence", "SequenceOfUltrasoundRegions",
}  # fmt: skip
_NUMBERS_AND_TERMS = {"AS", "AT", "CS", "DS", "FD", "FL", "IS", "SL", "SS", "SV", "UL", "US", "UV"}
_TEXT_KEPT = {
    "InstitutionName", "Manufacturer", "ManufacturerModelName", "SoftwareVersions",
    "ConvolutionKernel", "FilterType", "SequenceName", "ImagedNucleus", "ReceiveCoilName",
    "RescaleType", "StackID", "AcquisitionTime", "CodeValue", "CodingSchemeDesignator",
    "CodeMeaning",
}  # fmt: skip


def copy_dicom(copy_of: Mapping[Path, Path], scanner: VirtualScanner, patient: str) -> list[str]:
    """Copy one file or one series frame for frame, given each file's new path and PatientID."""
    frames = list_frames(list(copy_of))
    headers = {frame.path: frame.header for frame in frames}
    volumes, directions = arrange(frames)
    stored: dict[Path, dict[int, np.ndarray]] = defaultdict(dict)
    digests = []
    for index, ordered in enumerate(volumes):
        files = tuple(dict.fromkeys(frame.path for frame in ordered))
        scan = read_scan(ImageRef(files), volume_index=index)
        digests.append(scan.digest)
        planes = _as_stored(scanner(scan.pixels, scan.digest), ordered, directions)
        for frame, plane in zip(ordered, planes, strict=True):
            stored[frame.path][frame.number] = plane
    for position, (path, dataset) in enumerate(headers.items()):
        original = _reference_to(dataset)
        _deidentify(dataset, scanner, patient)
        _replace_pixels(dataset, [plane for _, plane in sorted(stored[path].items())])
        _mark_derived(dataset, original, scanner, f"{digests[0]}/{position}")
        dcmwrite(copy_of[path], dataset, enforce_file_format=True)
    return digests


def _as_stored(
    pixels: np.ndarray, frames: list[Frame], directions: np.ndarray | None
) -> np.ndarray:
    """Turn slices in the viewer's order back into one plane for each of `frames`."""
    if pixels.shape[1] == 3:
        return quantise(pixels, np.uint8).transpose(0, 2, 3, 1)
    viewed = quantise(pixels[:, 0], np.uint16)
    if directions is None:
        return viewed
    planes = np.empty((len(frames), frames[0].header.Rows, frames[0].header.Columns), np.uint16)
    to_viewing_order(planes, directions)[:] = viewed
    return planes


def _replace_pixels(dataset: Dataset, planes: list[np.ndarray]) -> None:
    dataset.walk(_forget_old_values)
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    array = planes[0] if len(planes) == 1 else np.stack(planes)
    is_grey = planes[0].ndim == 2
    if is_grey and "PerFrameFunctionalGroupsSequence" not in dataset:
        dataset.WindowCenter, dataset.WindowWidth = _RESET["WindowCenter"], _RESET["WindowWidth"]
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


def _reference_to(dataset: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = dataset.get("SOPClassUID")
    reference.ReferencedSOPInstanceUID = dataset.get("SOPInstanceUID")
    return reference


def _deidentify(dataset: Dataset, scanner: VirtualScanner, patient: str) -> None:
    dataset.preamble, dataset.file_meta = None, FileMetaDataset()
    for tag in list(dataset.keys()):
        if tag.group not in _GROUPS_KEPT:
            del dataset[tag]
    _clear_text(dataset, scanner, is_top=True)
    dataset.PatientID = patient


def _clear_text(dataset: Dataset, scanner: VirtualScanner, *, is_top: bool) -> None:
    """Empty names, dates and free text, which many kinds of object must still list."""
    for tag in list(dataset.keys()):
        keyword = keyword_for_tag(tag)
        if not keyword:
            del dataset[tag]
        elif (kind := dictionary_VR(tag)) == "SQ":
            if is_top and keyword not in _SEQUENCES_KEPT:
                del dataset[tag]
            else:
                for item in dataset[tag].value:
                    _clear_text(item, scanner, is_top=False)
        elif kind == "UI":
            # A study of its own keeps an archive from filing the copy among the real images.
            if not keyword.endswith("ClassUID") and (old := text(dataset, keyword)):
                dataset.add_new(tag, kind, _new_uid(scanner, old))
        elif kind not in _NUMBERS_AND_TERMS and keyword not in _TEXT_KEPT:
            del dataset[tag]
            if kind in STR_VR:
                dataset.add_new(tag, kind, None)


def _new_uid(scanner: VirtualScanner, *sources: str) -> str:
    return generate_uid(entropy_srcs=[scanner.key, *sources])


def _mark_derived(
    dataset: Dataset, original: Dataset, scanner: VirtualScanner, identity: str
) -> None:
    if original.ReferencedSOPClassUID and original.ReferencedSOPInstanceUID:
        dataset.SourceImageSequence = [original]
    dataset.SOPClassUID = dataset.get("SOPClassUID") or SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = _new_uid(scanner, text(dataset, "SOPInstanceUID"), identity)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, keyword, dataset.get(keyword) or _new_uid(scanner, keyword, identity))
    dataset.ImageType = _derived(dataset.get("ImageType"))
    description = f"Simulated scanner (medda). Not for clinical use. {json.dumps(scanner.steps)}"
    dataset.DerivationDescription = description[:_LONGEST_DESCRIPTION]


def _derived(image_type: str | Sequence[str] | None) -> list[str]:
    values = [image_type] if isinstance(image_type, str) else list(image_type or [])
    return ["DERIVED", *(values[1:] or ["SECONDARY"])]
