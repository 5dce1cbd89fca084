import pytest
from openpyxl import Workbook

from medda.data.labelling import source_classes
from medda.data.sources import read_cases
from medda.errors import InputError
from medda.recipe.data import FindingSettings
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
        [*CLEAN, "Total,2,,,"],
        [*CLEAN, "scans/../scans/1.png,mild,7,validation,west"],
    ],
)
def test_a_manifest_as_people_save_it_gives_the_same_cases(manifest, lines):
    clean = read_cases(manifest(*CLEAN))
    saved = read_cases(manifest(*lines))
    assert saved.table.equals(clean.table)
    assert saved.refs == clean.refs


def test_normal_adjacent_tissue_is_a_class_and_no_missing_date(manifest):
    cases = read_cases(manifest("path,label", "scans/0.png,NAT", "scans/1.png,NA"))
    assert cases.table["label"].tolist() == ["NAT", ""]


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


@pytest.mark.parametrize("missing", ["NA", "n/a", "#N/A", "NaN", "NULL", "?", "-", "."])
def test_a_missing_value_is_no_class_patient_or_site(manifest, missing):
    rows = [f"scans/{n}.png,{missing},{missing},{missing}" for n in (0, 1)]
    cases = read_cases(manifest("path,label,patient,site", *rows, "scans/2.png,None,p,east"))
    assert cases.table["label"].tolist() == ["", "", "None"]
    assert cases.table["site"].tolist() == ["", "", "east"]
    assert cases.has_patient.tolist() == [False, False, True]


def test_minus_beside_plus_is_a_class(manifest):
    cases = read_cases(manifest("path,label", "scans/0.png,+", "scans/1.png,-"))
    assert cases.table["label"].tolist() == ["+", "-"]


def test_columns_are_named_by_role(manifest):
    path = manifest("Bild,Befund,Nr,label,Klinik", "scans/0.png,a,7,old,east")
    columns = {"path": "bild", "label": "Befund", "patient": "Nr", "site": "Klinik"}
    table = read_cases(path, columns=columns).table.drop(columns=["path", "split"])
    assert table.to_dict("records") == [
        {"patient": "7", "site": "east", "label": "a", "given_label": "old"}
    ]
    with pytest.raises(InputError, match="Did you mean 'Befund'"):
        read_cases(path, columns=["path=Bild", "label=Befnd"])
    with pytest.raises(InputError, match=r"Unknown role 'lable'\. Did you mean 'label'"):
        read_cases(path, columns=["lable=Befund"])


def test_the_sources_options_leave_a_target_without_labels_unlabelled(manifest):
    path = manifest("path,patient", "scans/0.png,1")
    settings = FindingSettings(finding="edema", blank="negative")
    for options in ({"columns": {"label": "diagnosis"}}, {"findings": settings}):
        assert read_cases(path, **options).table["label"].tolist() == [""]


@pytest.mark.parametrize("mark", ["|", ";", ", ", " + "])
def test_labels_that_list_findings_need_one_to_be_chosen(manifest, mark):
    labels = [f"Effusion{mark}Mass", "Mass", "Effusion", "No Finding"]
    path = manifest("path,label", *(f'scans/{n}.png,"{label}"' for n, label in enumerate(labels)))
    with pytest.raises(InputError, match=r"several findings.*data.source.finding=Effusion"):
        source_classes(read_cases(path), None, "The source")
    for others, without in (("negative", "no mass"), ("unlabelled", "")):
        cases = read_cases(path, findings=FindingSettings(finding="mass", other_findings=others))
        assert cases.table["label"].tolist() == ["mass", "mass", without, "no mass"]


def test_a_comma_or_a_plus_can_be_part_of_one_class(manifest):
    labels = ["carcinoma", "carcinoma, in situ", "3+4", "4+3"]
    path = manifest("path,label", *(f'scans/{n}.png,"{label}"' for n, label in enumerate(labels)))
    assert set(source_classes(read_cases(path), None, "The source")) == set(labels)


def test_a_finding_is_found_in_any_list(manifest):
    rows = [
        'scans/0.png,"Hernia, Mass"',
        "scans/1.png,\"['mass', 'edema']\"",
        "scans/2.png,[]",
        "scans/3.png,NA",
    ]
    cases = read_cases(manifest("path,label", *rows), findings=FindingSettings(finding="mass"))
    assert cases.table["label"].tolist() == ["mass", "mass", "no mass", ""]


def test_a_finding_applies_to_class_folders_too(tmp_path):
    write_images(tmp_path, "Edema/0.png", "mass/1.png", "normal/2.png")
    cases = read_cases(tmp_path, findings=FindingSettings(finding="edema"))
    assert cases.table["label"].tolist() == ["edema", "no edema", "no edema"]


def test_a_lesion_is_the_unit_unless_a_header_names_the_patient(manifest, tmp_path):
    rows = [f"scans/{n}.png,L{n // 2}" for n in range(4)]
    cases = read_cases(manifest("image,Lesion ID", *rows))
    assert (cases.unit, cases.table["patient"].tolist()) == ("lesion", ["L0", "L0", "L1", "L1"])
    write_dicom(tmp_path / "a.dcm", PatientID="P")
    cases = read_cases(manifest("image,Lesion ID", "a.dcm,L0", "scans/0.png,L0"))
    assert (cases.unit, cases.table["patient"].tolist()) == ("patient", ["P", "P"])


def test_paths_are_found_in_another_letter_case_or_form_of_accent(manifest, tmp_path):
    write_images(tmp_path, "Mu\u0308ller/a.png")
    cases = read_cases(manifest("path", "SCANS\\0.PNG", "M\u00fcller/A.png"))
    found = [tmp_path / "scans/0.png", tmp_path / "Mu\u0308ller/a.png"]
    assert all(ref.files[0].samefile(file) for ref, file in zip(cases.refs, found, strict=True))


def test_a_path_that_fits_two_files_is_refused(manifest, tmp_path):
    write_images(tmp_path, "ab.png", "AB.png")
    if (tmp_path / "Ab.png").exists():
        pytest.skip("This disk overlooks letter case.")
    with pytest.raises(InputError, match=r"row 2: .* could be any of: AB.png, ab.png"):
        read_cases(manifest("path", "Ab.png"))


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
