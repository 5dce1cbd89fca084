"""One DICOM structured report per prediction, filed under the image's own patient and study."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from pydicom.uid import UID

from medda.errors import InputError, some_of
from medda.files import atomically
from medda.imaging.dicom_tags import read_header, read_tags
from medda.imaging.refs import ImageRef
from medda.runs.card import ModelCard

IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


def require_dicom(refs: Iterable[ImageRef]) -> None:
    """Refuse, before any scoring, whatever would stop a report from being written."""
    if not find_spec("highdicom"):
        raise InputError('Structured reports need highdicom: pip install "medda[dicom-sr]"')
    unfit = [f"{ref.name} ({fault})" for ref in refs if (fault := _fault(ref))]
    if unfit:
        raise InputError(
            f"A structured report must refer to a DICOM image, and cannot for {some_of(unfit)}. "
            "Score these without --dicom-sr, or export them again from the archive."
        )


def write_structured_report(
    ref: ImageRef, card: ModelCard, probabilities: np.ndarray, prediction: int, folder: Path
) -> Path:
    """Write one case's probabilities and predicted class index to a new file in `folder`."""
    from medda.reporting.dicom_sr_document import measurement_report

    first, *others = ref.files
    headers = [read_header(first), *(read_header(path, IDENTIFIERS) for path in others)]
    report = measurement_report(headers, card, probabilities, prediction)
    # Scanners reuse file names from folder to folder, so the name alone would not be unique.
    path = folder / f"{first.stem[:40]}.{report.SOPInstanceUID}.dcm"
    with atomically(path) as scratch:
        report.save_as(scratch, enforce_file_format=True)
    return path


def _fault(ref: ImageRef) -> str | None:
    for path in ref.files:
        tags = read_tags(ImageRef((path,)), IDENTIFIERS)
        if not tags:
            return "not DICOM, or without any UID"
        if missing := [keyword for keyword in IDENTIFIERS if keyword not in tags]:
            return f"no {some_of(missing)}"
        if UID(tags["SOPClassUID"]).type != "SOP Class":
            return "not a standard SOP class"
    return None
