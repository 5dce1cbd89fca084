import pytest

from medda.data.sources import read_cases
from medda.errors import InputError
from tests.data.toy_sets import write_dicom, write_image, write_images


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


def test_folders_inside_classes_are_patients_unless_they_are_few(tmp_path):
    names = [f"{'ab'[number % 2]}/p{number}/{view}.png" for number in range(6) for view in "xy"]
    write_images(tmp_path / "many", *names)
    write_images(tmp_path / "few", *names[:4])
    assert column(tmp_path / "many", "patient")[:4] == ["p0", "p0", "p2", "p2"]
    assert read_cases(tmp_path / "few").unit == "image"


def test_wrong_paths_name_the_cause(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        read_cases(tmp_path / "nowhere")
    with pytest.raises(InputError, match="holds no images"):
        read_cases(tmp_path)
    with pytest.raises(InputError, match="is an archive"):
        read_cases(write_image(tmp_path / "1.png").rename(tmp_path / "scans.zip"))
