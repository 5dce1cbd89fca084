import pandas as pd
import pytest

from medda.data.sources import read_cases
from medda.errors import InputError
from tests.imaging.writers import picture, write_dicom

STUDIES = [("0071", "ann", 2), ("0072", "ann", 1), ("0073", "bob", 1), ("0074", "cy", 1)]


@pytest.fixture
def export(tmp_path):
    for accession, patient, images in STUDIES:
        for image in range(images):
            write_dicom(
                tmp_path / patient / accession / f"IM{image}",
                picture(8, 8),
                AccessionNumber=accession,
                StudyInstanceUID=f"1.2.3.{int(accession)}",
                PatientID=patient,
            )
    return tmp_path


def read(folder, text, **options):
    (folder / "labels.csv").write_text(text)
    return read_cases(folder / "labels.csv", **options)


@pytest.mark.parametrize(
    ("header", "keys", "columns"),
    [
        ("Accession No.", ("71", "73", "99"), None),
        ("Study Instance UID", ("1.2.3.71", "1.2.3.73", "1.2.3.99"), None),
        ("Auftrag", ("0071", "0073", ""), {"id": "Auftrag"}),
    ],
)
def test_a_row_labels_every_image_of_its_study(export, header, keys, columns):
    rows = "".join(f"{key};{label}\n" for key, label in zip(keys, "aba", strict=True))
    cases = read(export, f"{header};label\n{rows}", columns=columns)
    assert cases.table[["patient", "label"]].to_numpy().tolist() == [
        ["ann", "a"],
        ["ann", "a"],
        ["bob", "b"],
    ]
    assert "without an image: 1 of 3. Images without a row, left out: 2 of 5." in cases.notes[0]


def test_a_workbook_keyed_by_patient_labels_all_their_studies(export):
    pd.DataFrame({"MRN": ["Ann", "cy"], "label": "a"}).to_excel(export / "l.xlsx", index=False)
    assert len(read_cases(export / "l.xlsx")) == 4


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("patient,label\nann,a\nann,b\n", "more than one label, in rows 2 and 3"),
        ("accession,patient,label\n5,ann,a\n", "no value of its 'accession'.*--column id="),
        ("accession,patient,label\n71,ann,a\n72,ann,a\n73,cy,b\n", "row 4.*another patient's"),
        ("accession,label\n71,#REF!\n", "row 2: '#REF!' in"),
    ],
)
def test_a_label_never_goes_to_an_image_in_doubt(export, text, problem):
    with pytest.raises(InputError, match=problem):
        read(export, text)


def test_an_accession_number_of_two_patients_is_refused(export):
    write_dicom(export / "other", picture(8, 8), AccessionNumber="71", PatientID="di")
    with pytest.raises(InputError, match="another patient's"):
        read(export, "accession,label\n71,a\n")
