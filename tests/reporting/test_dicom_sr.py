import sys
from importlib import import_module

import highdicom as hd
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, config, dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from medda.errors import InputError
from medda.imaging.discovery import find_images
from medda.imaging.refs import ImageRef
from medda.reporting.dicom_sr import require_dicom, write_structured_report
from tests.models.untrained import make_card

PROBABILITIES = np.array([0.625, 0.375], np.float32)


def write_image(path, **tags):
    """A DICOM file with its UIDs, its pixels and nothing else. A tag set to None is left out."""
    image = Dataset()
    image.SOPClassUID, image.SOPInstanceUID = MRImageStorage, generate_uid()
    image.StudyInstanceUID, image.SeriesInstanceUID = "1.2.3", "1.2.3.4"
    image.set_pixel_data(np.eye(4, dtype=np.uint8), "MONOCHROME2", 8)
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    for keyword, value in tags.items():
        delattr(image, keyword) if value is None else setattr(image, keyword, value)
    image.save_as(path, enforce_file_format=True)
    return ImageRef((path,))


def read_back(ref, folder, card=None, probabilities=PROBABILITIES):
    require_dicom([ref])
    path = write_structured_report(ref, card or make_card(), probabilities, 1, folder)
    report = hd.sr.srread(path)
    [group] = report.content.get_image_measurement_groups()
    return report, group


def comment_of(group):
    [item] = group[0].ContentSequence.find(codes.DCM.Comment)
    return item.value


def test_a_report_holds_the_result_and_points_at_its_image(tmp_path):
    ref = write_image(tmp_path / "a.dcm", PatientName="Roe^Ann", PatientID="007")

    report, group = read_back(ref, tmp_path / "sr")

    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert (report.PatientName, report.PatientID) == ("Roe^Ann", "007")
    assert report.StudyInstanceUID == "1.2.3"
    assert report.SeriesInstanceUID != "1.2.3.4"
    assert group.finding_type.meaning == "pneumonia"
    assert {item.name.meaning: item.value for item in group.get_measurements()} == {
        "Probability of normal": 0.625,
        "Probability of pneumonia": 0.375,
        "Threshold for pneumonia": 0.3,
    }
    [source] = group.source_images
    assert source.referenced_sop_instance_uid == dcmread(ref.files[0]).SOPInstanceUID


@pytest.mark.parametrize("synthetic", [True, False])
def test_a_report_states_its_limits(tmp_path, synthetic):
    ref = write_image(tmp_path / "a.dcm")
    report, group = read_back(ref, tmp_path, make_card(synthetic=synthetic))
    assert (report.ContentQualification, report.VerificationFlag) == ("RESEARCH", "UNVERIFIED")
    for text in (report.SeriesDescription, comment_of(group)):
        assert "research use only" in text
        assert ("SYNTHETIC" in text) == synthetic


def test_a_series_gets_one_report_on_all_its_slices(tmp_path):
    slices = [write_image(tmp_path / f"{n}.dcm", Modality="MR").files[0] for n in range(3)]
    [series] = find_images(tmp_path).images

    report, group = read_back(series, tmp_path / "sr")

    uids = {dcmread(path).SOPInstanceUID for path in slices}
    assert {image.referenced_sop_instance_uid for image in group.source_images} == uids
    assert {evidence[2] for evidence in report.get_evidence()} == uids


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_what_an_anonymiser_left_is_copied_as_it_is(tmp_path):
    with config.disable_value_validation():
        ref = write_image(tmp_path / "a.dcm", PatientSex="U", PatientBirthDate="00000000")
    report, _ = read_back(ref, tmp_path / "sr")
    assert (report.PatientSex, report.PatientBirthDate, report.PatientID) == ("U", "00000000", "")


def test_names_in_any_alphabet_and_of_any_length_survive(tmp_path):
    patient = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientID": "Å1"}
    classes = ("норма", "a\\b", "肺炎" * 40)

    report, group = read_back(
        write_image(tmp_path / "a.dcm", **patient), tmp_path, make_card(classes), [0.2, 0.5, 0.3]
    )

    assert (report.PatientName, report.PatientID) == ("Müller^Zoë", "Å1")
    assert group.finding_type.meaning == "a/b"
    numbers = [item for item in group[0].ContentSequence if item.ValueType == "NUM"]
    assert [item.ContentSequence[0].TextValue for item in numbers] == [
        f"Probability of {name}" for name in classes
    ]


def test_a_second_report_never_replaces_the_first(tmp_path):
    ref = write_image(tmp_path / "a.dcm")
    for _ in range(2):
        write_structured_report(ref, make_card(), PROBABILITIES, 1, tmp_path / "sr")
    assert len(list((tmp_path / "sr").glob("a.*.dcm"))) == 2


def test_every_image_that_cannot_be_referred_to_is_named(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "photo.png")
    refs = [
        write_image(tmp_path / "fine.dcm"),
        ImageRef((tmp_path / "photo.png",)),
        write_image(tmp_path / "bare.dcm", StudyInstanceUID=None),
        write_image(tmp_path / "private.dcm", SOPClassUID="1.2.3.9"),
    ]
    named = r"photo.png \(not DICOM.*bare.dcm \(no StudyInstanceUID.*private.dcm \(not a standard"
    with pytest.raises(InputError, match=named) as refusal:
        require_dicom(refs)
    assert "fine.dcm" not in str(refusal.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    monkeypatch.delitem(sys.modules, "medda.reporting.dicom_sr")
    with pytest.raises(InputError, match=r'pip install "medda\[dicom-sr\]"'):
        import_module("medda.reporting.dicom_sr")


@pytest.mark.parametrize(("folder", "slices"), [("rsna", 1), ("mri/series", 12)])
def test_published_images(real_data, tmp_path, folder, slices):
    ref = find_images(real_data / folder).images[0]
    report, group = read_back(ref, tmp_path)
    assert report.PatientID == dcmread(ref.files[0]).PatientID
    assert len(group.source_images) == slices
