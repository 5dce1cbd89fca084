"""A result as a DICOM structured report, filed under the image's own patient and study."""

import hashlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UID, generate_uid

from medda.errors import InputError, some_of
from medda.files import atomically
from medda.imaging.dicom_tags import read_header, read_tags
from medda.imaging.refs import ImageRef
from medda.runs.card import ModelCard

try:
    import highdicom as hd
except ImportError as error:
    raise InputError('Structured reports need highdicom: pip install "medda[dicom-sr]"') from error

IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
PRIVATE_SCHEME = "99MEDDA"
LONGEST_MEANING = 64
SERIES_NUMBER = 9000  # Viewers then list the report after the images.
RESEARCH_USE = "For research use only. Not for diagnosis."
SYNTHETIC = "SYNTHETIC: this model was trained on generated images and has no clinical meaning."
REQUIRED_EVEN_IF_EMPTY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex",
    "AccessionNumber", "StudyID", "StudyDate", "StudyTime",
)  # fmt: skip


def require_dicom(refs: Iterable[ImageRef]) -> None:
    """Refuse, before any scoring, whatever would stop a report from being written."""
    unfit = [f"{ref.name} ({fault})" for ref in refs if (fault := fault_of(ref))]
    if unfit:
        raise InputError(
            f"A structured report must refer to a DICOM image, and cannot for {some_of(unfit)}. "
            "Score these without --dicom-sr, or export them again from the archive."
        )


def write_structured_report(
    ref: ImageRef, card: ModelCard, probabilities: np.ndarray, prediction: ArrayLike, folder: Path
) -> Path:
    """Write one case's probabilities and predicted label to a new file in `folder`."""
    report = structured_report(ref, card, probabilities, prediction)
    # Scanners reuse file names from folder to folder, so the name alone would not be unique.
    path = folder / f"{ref.files[0].stem[:40]}.{report.SOPInstanceUID}.dcm"
    with atomically(path) as scratch:
        report.save_as(scratch, enforce_file_format=True)
    return path


def series_attributes(card: ModelCard) -> dict[str, Any]:
    """What every result object says of itself, as highdicom's arguments. Each is a new series."""
    return {
        "series_instance_uid": hd.UID(),
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "medda",
        "manufacturer_model_name": card.weights_sha256,
        "software_versions": version("medda"),
        "series_description": f"{'SYNTHETIC ' if card.synthetic else ''}medda, research use only",
        "specific_character_set": "ISO_IR 192",
    }


def file_under(result: hd.SOPClass, image: Dataset) -> None:
    """Give a result the image's patient and study."""
    image.decode()  # From the image's character set, since results are in UTF-8.
    result.copy_patient_and_study_information(image)


def fault_of(ref: ImageRef) -> str | None:
    """Why no result can refer to this case, if none can."""
    for path in ref.files:
        tags = read_tags(ImageRef((path,)), IDENTIFIERS)
        if not tags:
            return "not DICOM, or without any UID"
        if missing := [keyword for keyword in IDENTIFIERS if keyword not in tags]:
            return f"no {some_of(missing)}"
        if UID(tags["SOPClassUID"]).type != "SOP Class":
            return "not a standard SOP class"
    return None


def structured_report(
    ref: ImageRef, card: ModelCard, probabilities: np.ndarray, prediction: ArrayLike
) -> hd.sr.EnhancedSR:
    """By TID 1500, on one case."""
    first, *others = ref.files
    images = [read_header(first), *(read_header(path, IDENTIFIERS) for path in others)]
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=generate_uid(entropy_srcs=[card.model_dump_json()]), name="medda"
    )
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.cid100.ImagingProcedure,
        imaging_measurements=[_results(images, card, probabilities, prediction)],
    )
    report = hd.sr.EnhancedSR(
        evidence=[_reference_to(image) for image in images],
        content=content,
        series_number=SERIES_NUMBER,
        content_qualification="RESEARCH",
        is_complete=True,
        **series_attributes(card),
    )
    file_under(report, images[0])
    return report


def _reference_to(image: Dataset) -> Dataset:
    """The image's UIDs alone: highdicom refuses the dates and sexes that anonymisers leave."""
    reference = Dataset()
    for keyword in REQUIRED_EVEN_IF_EMPTY:
        setattr(reference, keyword, None)
    reference.update({element.tag: element for element in image if element.keyword.endswith("UID")})
    return reference


def _results(
    images: Sequence[Dataset], card: ModelCard, probabilities: np.ndarray, prediction: ArrayLike
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    measurements = [
        _number(f"Probability of {name}", probability)
        for name, probability in zip(card.classes, probabilities, strict=True)
    ]
    measurements += [_number(f"Threshold for {name}", at) for name, at in card.thresholds.items()]
    parameters = [f"method={card.method}", f"backbone={card.architecture.backbone}"]
    if card.weights_sha256:
        parameters.append(f"weights_sha256={card.weights_sha256}")
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), "medda prediction"),
        finding_type=_private_code(str(card.labels.decode(np.array([prediction]))[0])),
        algorithm_id=hd.sr.AlgorithmIdentification("medda", version("medda"), parameters),
        measurements=measurements,
        source_images=[
            hd.sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
            for image in images
        ],
    )
    notice = f"{SYNTHETIC} {RESEARCH_USE}" if card.synthetic else RESEARCH_USE
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, notice, "CONTAINS"))
    return group


def _number(name: str, value: float) -> hd.sr.Measurement:
    """The tracking identifier keeps the whole name, which a code's meaning may have to shorten."""
    return hd.sr.Measurement(
        _private_code(name),
        float(value),
        codes.UCUM.NoUnits,
        tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), name),
    )


def _private_code(text: str) -> hd.sr.CodedConcept:
    """The same text always has the same code. In DICOM, a backslash would split the meaning."""
    value = hashlib.sha256(text.encode()).hexdigest()[:16]
    meaning = " ".join(text.replace("\\", "/").split())
    if len(meaning) > LONGEST_MEANING:
        meaning = meaning[: LONGEST_MEANING - 3] + "..."
    return hd.sr.CodedConcept(value, PRIVATE_SCHEME, meaning)
