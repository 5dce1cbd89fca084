import pytest
from PIL import Image

from medda.errors import InputError
from tests.data.toy_sets import (
    exclusions,
    patients,
    picture,
    study_of,
    write_class_folders,
    write_dicom,
    write_manifest,
)

COPY = ("source", "a copy of the image is in the target or test set")
PATIENT = ("source", "the patient is also in the target or test set")


def test_a_copy_in_the_target_takes_its_whole_patient_out_of_the_source(tmp_path):
    source = write_manifest(tmp_path / "a.csv", patients("s", 0))
    target = write_class_folders(tmp_path / "target", 100, normal=2)
    Image.fromarray(picture(0)).save(target / "normal/again.jpg", quality=98)
    study = study_of(source=source, target=target)
    assert exclusions(study) == {COPY: 1, PATIENT: 1}
    assert set(study.case_flow.loc[study.case_flow["excluded"] != "", "patient"]) == {"s0"}
    assert f"Excluded 1 of 24 source cases: {COPY[1]}." in study.notes
    assert len(study.target) == 3


def test_a_turned_copy_of_an_oblong_image_is_kept_out_of_the_source(tmp_path):
    source = write_class_folders(tmp_path / "source", 0, normal=6, sick=6)
    target = write_class_folders(tmp_path / "target", 100, normal=2)
    oblong = Image.fromarray(picture(50)).resize((90, 61))
    oblong.save(source / "sick/oblong.png")
    oblong.transpose(Image.Transpose.ROTATE_90).save(target / "normal/upright.jpg")
    assert exclusions(study_of(source=source, target=target)) == {COPY: 1}


@pytest.mark.parametrize(
    ("files", "sites", "identifiers", "excluded"),
    [
        (("a.csv", "b.csv"), ("", ""), "per_dataset", {}),
        (("a.csv", "b.csv"), ("north", "south"), "per_dataset", {}),
        (("a_train.csv", "b_test.csv"), ("", ""), "per_dataset", {}),
        (("a.csv", "b.csv"), ("north", "North"), "per_dataset", {PATIENT: 4}),
        (("a_train.csv", "a_test.csv"), ("", ""), "per_dataset", {PATIENT: 4}),
        (("a.csv", "b.csv"), ("north", "south"), "shared", {PATIENT: 4}),
    ],
)
def test_when_equal_identifiers_in_two_manifests_are_one_person(
    tmp_path, files, sites, identifiers, excluded
):
    source = write_manifest(tmp_path / files[0], patients("00", 0, site=sites[0]))
    target = write_manifest(tmp_path / files[1], patients("00", 100, count=2, site=sites[1]))
    study = study_of(source=source, target=target, identifiers=identifiers)
    assert exclusions(study) == excluded
    assert any("taken as different people" in note for note in study.notes) == (not excluded)


@pytest.mark.parametrize(
    ("dates", "excluded"),
    [
        (("19560317", "19560317"), {PATIENT: 1}),
        (("19560317", "19810902"), {}),
        (("19000101", "19000101"), {}),
    ],
)
def test_a_birth_date_settles_whether_two_exports_share_a_patient(tmp_path, dates, excluded):
    for seed in range(8):
        file = tmp_path / "old" / ("normal", "sick")[seed % 2] / f"{seed}.dcm"
        write_dicom(file, seed, PatientID=f"p{seed}", PatientBirthDate=dates[0])
    write_dicom(tmp_path / "new/1.dcm", 100, PatientID="p0", PatientBirthDate=dates[1])
    assert exclusions(study_of(source=tmp_path / "old", target=tmp_path / "new")) == excluded


@pytest.mark.parametrize(
    ("first", "step", "identifiers", "excluded"),
    [
        (4_471_902, 3_571, "per_dataset", {PATIENT: 2}),
        (17, 230, "per_dataset", {PATIENT: 2}),
        (2_020_001, 1, "per_dataset", {}),
        (4_471_902, 3_571, "per_site", {}),
    ],
)
def test_equal_record_numbers_are_one_person_and_equal_counts_are_not(
    tmp_path, first, step, identifiers, excluded
):
    def export(name, seed, start):
        rows = patients("", seed, images=1)
        for number, row in enumerate(rows, start):
            row["patient"] = f"H{first + number * step}"
        return write_manifest(tmp_path / name, rows)

    sets = {"source": export("old.csv", 0, 0), "target": export("new.csv", 100, 10)}
    assert exclusions(study_of(**sets, identifiers=identifiers)) == excluded


def test_a_patient_is_known_after_a_spreadsheet_dropped_the_zeros(tmp_path):
    source = write_manifest(tmp_path / "train.csv", patients("00", 0))
    target = write_manifest(tmp_path / "test.csv", patients("", 100, count=2))
    assert exclusions(study_of(source=source, target=target)) == {PATIENT: 4}


def test_a_lesion_is_known_in_two_tables_whose_other_identifiers_differ(tmp_path):
    def lesions(name, first_seed, count, cases_in_an_exam):
        rows = patients("L", first_seed, count)
        for number, row in enumerate(rows):
            row.update(lesion_id=row.pop("patient"), exam_id=number // cases_in_an_exam)
        return write_manifest(tmp_path / name, rows)

    sets = {"source": lesions("train.csv", 0, 12, 2), "target": lesions("test.csv", 100, 2, 1)}
    assert exclusions(study_of(**sets)) == {PATIENT: 4}


def test_one_table_is_one_register_unless_sites_number_their_own(tmp_path):
    rows = patients("p", 0, site="north") + patients("p", 100, site="south")
    data = {
        "root": write_manifest(tmp_path / "all.csv", rows),
        "source": {"where": {"site": "north"}},
        "target": {"where": {"site": "south"}},
    }
    with pytest.raises(InputError, match=r"class 'normal' is left with 0 patients.*per_site"):
        study_of(**data)
    assert exclusions(study_of(**data, identifiers="per_site")) == {}


def test_patients_of_the_test_domain_leave_the_source_too(tmp_path):
    root = write_manifest(tmp_path / "a.csv", patients("s", 0))
    target = write_class_folders(tmp_path / "target", 100, normal=2)
    study = study_of(source=root, target=target, test={"path": root, "where": {"patient": "s3"}})
    assert exclusions(study) == {COPY: 2}


def test_namesakes_from_pooled_datasets_stay_apart_in_the_results(tmp_path):
    source = write_manifest(tmp_path / "a.csv", patients("s", 0))
    pooled = [write_manifest(tmp_path / f"{n}.csv", patients("t", n, count=1)) for n in (100, 200)]
    scored = study_of(source=source, target=pooled).evaluated.cases.table
    assert sorted(scored["patient"]) == ["t0 (1)", "t0 (1)", "t0 (2)", "t0 (2)"]
