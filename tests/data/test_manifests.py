import pytest
from openpyxl import Workbook

from medda.data.sources import read_cases
from medda.errors import InputError
from medda.recipe.findings import FindingSettings
from tests.data.toy_sets import write_dicom, write_images, write_lines

CLEAN = [
    "path,label,patient,split,ward",
    "scans/0.png,None,007,train,east",
    "scans/1.png,Mild,7,val,west",
]


@pytest.fixture
def manifest(tmp_path):
    write_images(tmp_path, *(f"scans/{number}.png" for number in range(4)))
    return lambda *lines: write_lines(tmp_path / "cases.csv", *lines)


def test_cells_stay_text_and_paths_are_relative_to_the_manifest(manifest, tmp_path):
    cases = read_cases(manifest(*CLEAN))
    assert cases.unit == "patient"
    assert cases.table.to_dict("list") == {
        "path": [str(tmp_path / "scans/0.png"), str(tmp_path / "scans/1.png")],
        "patient": ["007", "7"],
        "site": ["", ""],
        "label": ["None", "Mild"],
        "split": ["train", "validation"],
        "ward": ["east", "west"],
    }


@pytest.mark.parametrize(
    "lines",
    [
        [line.replace(",", ";") for line in CLEAN],
        [line.replace(",", "\t") for line in CLEAN],
        ["\ufeff" + CLEAN[0], *CLEAN[1:]],
        ["PATH,Label,Patient,SPLIT,ward", *CLEAN[1:]],
        ["File name,Class,Patient ID,split,ward", *CLEAN[1:]],
        ["Chest study,,,,", "", CLEAN[0], CLEAN[1], ",,,,", CLEAN[2], ""],
        [line.replace("scans/", ".\\scans\\") for line in CLEAN],
        [line.replace("train", "Training").replace("val", "VALID") for line in CLEAN],
        [*CLEAN, "scans/../scans/1.png,mild,7,validation,west"],
    ],
)
def test_a_manifest_as_people_save_it_gives_the_same_cases(manifest, lines):
    clean = read_cases(manifest(*CLEAN))
    saved = read_cases(manifest(*lines))
    assert saved.table.equals(clean.table)
    assert saved.refs == clean.refs


def test_a_workbook_gives_the_same_cases(manifest, tmp_path):
    workbook = Workbook()
    for line in ["Chest study", *CLEAN]:
        workbook.active.append(line.split(","))
    workbook.save(tmp_path / "cases.xlsx")
    assert read_cases(tmp_path / "cases.xlsx").table.equals(read_cases(manifest(*CLEAN)).table)


def test_numbers_and_letters_typed_another_way_are_the_same(manifest):
    rows = ["scans/0.png;Mild;12;45,5", "scans/1.png;Ｍｉｌｄ;12.0;60,0"]
    table = read_cases(manifest("path;label;patient;Age", *rows)).table
    assert table[["label", "patient", "age"]].to_numpy().tolist() == [
        ["Mild", "12", "45.5"],
        ["Mild", "12", "60"],
    ]


def test_missing_files_are_listed_by_row(manifest):
    path = manifest("path,label", "scans/0.png,a", "scans/gone.png,a", "", ",b")
    with pytest.raises(InputError, match=r"(?s)2 of 3.*row 3: scans/gone.png.*row 5: .* empty"):
        read_cases(path)


@pytest.mark.parametrize("column", ["label", "patient", "split"])
def test_conflicting_rows_of_one_image_are_refused(manifest, column):
    path = manifest(f"path,{column}", "scans/0.png,train", "scans/1.png,test", "scans/0.png,test")
    with pytest.raises(InputError, match=f"more than one {column}, in rows 2 and 4"):
        read_cases(path)


def test_agreeing_rows_are_one_case_and_are_counted(manifest):
    cases = read_cases(manifest("path,label,x", "scans/0.png,,5", "scans/0.png,1.0,9"))
    assert cases.table["label"].tolist() == ["1"]
    assert cases.notes == ("Rows that repeat an image, and were merged: 1.",)


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({}, ["1", "0", "", ""]),
        ({"uncertain": "positive", "blank": "negative"}, ["1", "0", "1", "0"]),
        ({"uncertain": "own_class"}, ["1", "0", "-1", ""]),
        ({"finding": "EDEMA", "uncertain": "negative"}, ["no edema", "edema", "no edema", ""]),
    ],
)
def test_uncertain_and_blank_labels_follow_the_policy(manifest, settings, labels):
    rows = ["scans/0.png,1.0,0", "scans/1.png,0,1", "scans/2.png,-1.0,-1", "scans/3.png,,"]
    cases = read_cases(manifest("path,label,Edema", *rows), findings=FindingSettings(**settings))
    assert cases.table["label"].tolist() == labels
    assert "1 positive; 1 negative; 1 uncertain (-1), taken as " in cases.notes[0]


def test_minus_one_beside_one_alone_is_a_class(manifest):
    cases = read_cases(manifest("path,label", "scans/0.png,1", "scans/1.png,-1"))
    assert cases.table["label"].tolist() == ["1", "-1"]


def test_a_label_that_may_mean_missing_is_pointed_out(manifest):
    cases = read_cases(manifest("path,label", "scans/0.png,NA", "scans/1.png,a"))
    assert cases.notes[0].startswith("Taken as a class: NA.")


def test_the_manifest_outranks_the_headers(manifest, tmp_path):
    for name in ("a.dcm", "b.dcm"):
        write_dicom(tmp_path / name, PatientID="header")
    cases = read_cases(manifest("path,patient", "a.dcm,mine", "b.dcm,", "scans/0.png,"))
    assert cases.table["patient"].tolist() == ["mine", "header", str(tmp_path / "scans/0.png")]
    assert cases.notes == ("Cases with no patient, each counted as one: 1.",)


def test_old_predictions_cannot_pass_for_new_ones(manifest):
    cases = read_cases(manifest("path,prediction,prob_a", "scans/0.png,a,0.9"))
    assert list(cases.table)[5:] == ["given_prediction", "given_prob_a"]


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (["where,label", "scans/0.png,a"], {}, "no 'path' column"),
        (["path,mrn,subject_id", "scans/0.png,1,2"], {}, "could be the patient: mrn, subject_id"),
        (["path,edema", "scans/0.png,2"], {"finding": "edema"}, "row 2: '2' in column 'edema'"),
        (["path,edema", "scans/0.png,1"], {"finding": "oedema"}, "Did you mean 'edema'"),
        (["path,label", "scans/0.png,a"], {"blank": "negative"}, "labels that are 1, 0 or -1"),
    ],
)
def test_unusable_manifests_name_the_cause(manifest, lines, settings, message):
    with pytest.raises(InputError, match=message):
        read_cases(manifest(*lines), findings=FindingSettings(**settings))
