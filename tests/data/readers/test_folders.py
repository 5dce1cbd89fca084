import re

import pytest

from medda.data.sources import read_cases
from medda.data.sources.folders import UNCLEAR_FOLDERS
from medda.errors import InputError
from tests.data.toy_sets import (
    study_of,
    write_class_folders,
    write_dicom,
    write_image,
    write_images,
)


def column(path, name):
    return read_cases(path).table[name].tolist()


def test_class_folders_give_labels_and_clutter_is_neither_case_nor_class(tmp_path):
    write_images(tmp_path, "a/1.png", "b/2.JPG", "__MACOSX/a/3.png", ".ipynb_checkpoints/4.png")
    (tmp_path / "a" / "._1.png").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("about")
    cases = read_cases(tmp_path)
    assert cases.table["label"].tolist() == ["a", "b"]
    assert cases.table["patient"].tolist() == cases.table["path"].tolist()
    assert (cases.unit, cases.empty_classes) == ("image", ())
    assert cases.notes == ("Files that are not images: 1.",)


@pytest.mark.parametrize("place", ["", "images/", "DICOM/"])
def test_a_flat_folder_is_unlabelled(tmp_path, place):
    write_images(tmp_path, f"{place}1.png", f"{place}2.png")
    assert column(tmp_path, "label") == ["", ""]


def test_one_image_is_one_case(tmp_path):
    assert column(write_dicom(tmp_path / "IM0001", PatientID="007"), "patient") == ["007"]


@pytest.mark.parametrize("wrapper", ["", "unpacked/"])
def test_split_folders_are_not_classes(tmp_path, wrapper):
    names = ["Testing/a/1.png", "seg_train/A/2.png", "seg_train/a/3.png", "val/b/4.png"]
    write_images(tmp_path, *(wrapper + name for name in names))
    assert column(tmp_path, "split") == ["test", "train", "train", "validation"]
    assert column(tmp_path, "label") == ["a", "a", "a", "b"]


def test_unlabelled_split_folders_are_not_classes(tmp_path):
    write_images(tmp_path, "test/1.png", "train/2.png")
    assert column(tmp_path, "label") == ["", ""]


def test_classes_may_have_the_word_test_in_their_names(tmp_path):
    write_images(tmp_path, "test_negative/1.png", "test_positive/2.png")
    assert column(tmp_path, "label") == ["test_negative", "test_positive"]


def test_split_folders_beside_others_are_refused(tmp_path):
    write_images(tmp_path, "train/a/1.png", "test/a/2.png", "extra/a/3.png")
    with pytest.raises(InputError, match="images in extra, test, train"):
        read_cases(tmp_path)


def test_headers_give_patient_site_and_subgroups(tmp_path):
    tags = {"Manufacturer": "Acme", "PatientSex": "F", "InstitutionName": "North"}
    write_dicom(tmp_path / "a/1.dcm", PatientID="007", PatientAge="045Y", **tags)
    write_dicom(tmp_path / "b/2.dcm", PatientID="7", PatientAge="006M")
    cases = read_cases(tmp_path)
    assert cases.unit == "patient"
    assert cases.table.drop(columns=["path", "split"]).to_dict("list") == {
        "patient": ["007", "7"],
        "site": ["North", ""],
        "label": ["a", "b"],
        "scanner": ["Acme", ""],
        "sex": ["F", ""],
        "age": ["45", "0.5"],
    }


def test_an_anonymisers_placeholder_is_not_one_patient(tmp_path):
    for name in ("a/1.dcm", "b/2.dcm"):
        write_dicom(tmp_path / name, PatientID="ANONYMOUS")
    cases = read_cases(tmp_path)
    assert (cases.unit, cases.table["patient"].nunique()) == ("image", 2)


@pytest.mark.parametrize(("folder", "count"), [("PAT_{}x", 2), ("export{}", 6)])
def test_folders_of_one_patient_each_are_not_classes(tmp_path, folder, count):
    for number in range(count):
        write_dicom(tmp_path / folder.format(number) / "study/1.dcm", PatientID=f"{number}x")
    assert column(tmp_path, "label") == [""] * count


def test_series_folders_are_cases_and_their_parents_are_classes(tmp_path):
    for number, series in enumerate(["a/s1", "a/s2", "b/s3"]):
        for name in ("1.dcm", "2.dcm"):
            write_dicom(tmp_path / series / name, Modality="MR", SeriesInstanceUID=f"1.{number}")
    assert column(tmp_path, "label") == ["a", "a", "b"]
    assert column(tmp_path / "a", "label") == ["", ""]


def people_in(root, folders, *strays):
    """The patient of each folder, when each has two images and there are these files too."""
    write_images(root, *(f"{folder}/{view}.png" for folder in folders for view in "xy"), *strays)
    cases = read_cases(root)
    patient_of = dict(zip(cases.table["path"], cases.known_columns()["patient"], strict=True))
    return [patient_of[str(root / folder / "x.png")] for folder in folders]


SURNAMES = ["Adams", "Best", "Child", "Diaz", "Evans", "Fox"]


@pytest.mark.parametrize(
    "expected",
    [
        {"a/p1": "p1", "a/p2": "p2", "b/p3": "p3"},
        {"a/1": "1", "a/2": "2", "b/1": "1"},
        {"a/normal_1": "normal_1", "b/covid_19": "covid_19", "b/covid_20": "covid_20"},
        {"a/PATIENTS/site1_07": "site1_07", "b/PATIENTS/site1_08": "site1_08"},
        {"a/patientA": "patientA", "b/patientB": "patientB"},
        {"a/scan_1": "scan_1", "b/T1": "T1", "b/T2": "T2", "b/T3": "T3"},
        {f"{'ab'[place > 3]}/{name}": name for place, name in enumerate(SURNAMES)},
        {"a/17/case1": "17", "a/17/case2": "17", "b/18/2020-01-05/left": "18"},
        {"a/P7_visit1": "P7", "a/P7_visit2": "P7", "b/P8_left": "P8"},
        {"a/batch1/07": "07", "a/batch2/07": "07", "a/batch2/08": "08", "b/09": "09"},
        {"a/07": "07", "b/viral/08": "08", "b/viral/09": "09", "b/bacterial/10": "10"},
        {"a/H1/patient1": "patient1", "a/H1/patient2": "patient2", "b/H1/sub-03": "sub-03"},
        {"a/17/PATIENT1": "17", "b/18/PATIENT1": "18"},
        {"a/leeds/p1": "p1", "a/leeds/p2": "p2", "b/york/p3": "p3"},
        {"train/a/p1": "p1", "train/b/p2": "p2", "test/a/p1": "p1"},
        {"normal/images/p1": "p1", "sick/images/p2": "p2"},
        {"a/images/p1": "p1", "b/images/p2": "p2"},
        {"a": "", "b/viral": "", "b/bacterial": "", "b/COVID-19": ""},
        {f"{label}/batch_{number}": "" for label in "ab" for number in range(6)},
        {"a/40X": "", "a/100X": "", "b/Site B": "", "b/adenocarcinoma": ""},
        {"a/kopie/7": "7", "b/kopie/8": "8"},
        {"gesund/gesund": "", "krank/krank": ""},
    ],
    ids=" ".join,
)
def test_folders_inside_classes_are_patients_or_kinds_of_image(tmp_path, expected):
    stray = re.match(r"(train/)?\w+", next(iter(expected)))[0] + "/stray.png"
    assert people_in(tmp_path, expected, stray) == list(expected.values())
    assert UNCLEAR_FOLDERS not in read_cases(tmp_path).notes


def test_no_patient_folder_is_in_two_splits(tmp_path):
    folders = [f"{label}/patient{number}" for label in ("normal", "sick") for number in range(4)]
    people_in(tmp_path / "source", folders, "normal/stray.png")
    target = write_class_folders(tmp_path / "target", 100, normal=2)
    cases = study_of(source=tmp_path / "source", target=target).case_flow
    splits = cases.groupby(cases["path"].str.extract(r"(patient\d)\W[xy]")[0])["split"]
    assert splits.nunique().tolist() == [1] * 4
    assert set(splits.first()) == {"train", "validation", "test"}


def test_folders_that_may_be_patients_are_scored_but_never_divided(tmp_path):
    folders = ["normal/alice", "normal/bob", "sick/carol", "sick/dan"]
    unclear = tmp_path / "unclear"
    assert people_in(unclear, folders) == [""] * 4
    plain = write_class_folders(tmp_path / "plain", 100, normal=4, sick=4)
    assert len(study_of(source=plain, target=unclear).target) == 8
    for data in (
        {"source": unclear, "target": plain},
        {"source": plain, "target": unclear, "labelled_target_fraction": 0.5},
    ):
        with pytest.raises(InputError, match="do not tell whether each is one patient"):
            study_of(**data)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/patient1_1", "a/patient1_2", "b/patient12_1"], ["patient1", "patient1", "patient12"]),
        (["a/patient1/1", "a/patient1_extra", "b/2"], ["patient1", "patient1", ""]),
        (["a/patient1", "a/patient2", "b/patient1"], ["", "", ""]),
        (["a/10_left", "a/10_right", "a/13_left", "b/13_right"], ["10", "10", "13", "13"]),
        (["a/P7_visit1", "a/P7_visit2", "b/site1_left_2"], ["P7", "P7", ""]),
        (["a/7", "a/7_aug3", "a/7_flip_rot15", "a/aug_3_7", "b/7"], ["a/7"] * 4 + [""]),
        (["test/a/x_jpg.rf.0f3a", "train/a/x_jpg.rf.9bc1", "train/a/y"], ["a/x", "a/x", ""]),
        (["test/a/7", "train/a/7", "train/a/7_rot90"], ["", "train/a/7", "train/a/7"]),
        (["7", "7_hflip", "8"], ["7", "7", ""]),
        (["a/10_left_png.rf.0f3a", "a/10_right_png.rf.9bc1"], ["10", "10"]),
        (["a/1_aug", "a/2_aug", "b/1_aug"], ["", "", ""]),
        (["a/2020_Aug_3", "a/2020_Aug_4", "b/image_aug1", "b/image_aug2"], [""] * 4),
    ],
)
def test_file_names_give_patients_where_they_bring_images_together(tmp_path, names, expected):
    write_images(tmp_path, *(f"{name}.png" for name in names))
    assert read_cases(tmp_path).known_columns()["patient"].tolist() == expected


def test_headers_and_folders_name_patients_together(tmp_path):
    identifiers = {"a/17/1": "A", "a/17/2": "", "a/18/1": "", "a/19/1": "B", "a/19/2": "C"}
    identifiers |= {"b/patient1/1": "D", "b/patient1/2": "E", "b/20/1": "E"}
    for name, identifier in identifiers.items():
        write_dicom(tmp_path / f"{name}.dcm", PatientID=identifier)
    found = column(tmp_path, "patient")
    assert found[:5] == ["A", "A", "18", "B", "C"]
    assert len(set(found[5:])) == 1


def test_headers_tell_apart_patients_who_are_numbered_in_each_class(tmp_path):
    for label in "ab":
        write_dicom(tmp_path / label / "patient1/1.dcm", PatientID=f"{label}7")
    assert column(tmp_path, "patient") == ["a7", "b7"]


def test_folders_called_patients_are_not_classes(tmp_path):
    folders = ["P001", "P002", "P003/left", "P003/right"]
    assert people_in(tmp_path, folders, "stray.png") == ["P001", "P002", "P003", "P003"]
    assert set(column(tmp_path, "label")) == {""}


def test_folders_with_the_name_in_their_headers_are_not_classes(tmp_path):
    for number, name in enumerate(["Doe^Jane", "Roe^Richard"]):
        folder = tmp_path / name.upper().replace("^", "_")
        write_dicom(folder / "1.dcm", PatientID=f"90{number}", PatientName=name)
    write_image(tmp_path / "logo.png")
    assert column(tmp_path, "label") == ["", "", ""]


@pytest.mark.parametrize("classes", [["p16", "p53"], list("0123456"), ["grade1", "grade2"]])
def test_classes_with_numbers_stay_classes(tmp_path, classes):
    write_images(tmp_path, *(f"{name}/1.png" for name in classes))
    assert column(tmp_path, "label") == classes


def test_wrong_paths_name_the_cause(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        read_cases(tmp_path / "nowhere")
    with pytest.raises(InputError, match="holds no images"):
        read_cases(tmp_path)
    with pytest.raises(InputError, match="is an archive"):
        read_cases(write_image(tmp_path / "1.png").rename(tmp_path / "scans.zip"))
