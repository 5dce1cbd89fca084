import hypothesis
import pandas as pd
import pytest
from hypothesis import strategies as st
from openpyxl import Workbook

from medda.errors import InputError
from medda.names import names_nobody, plain_number
from medda.tables.columns import CaseTable
from medda.tables.units import (
    DATE,
    PLAIN,
    SCIENTIFIC,
    find_units,
    identifier_key,
    read_groupings,
    read_identifiers,
)


@pytest.fixture
def table(tmp_path):
    def of(**columns):
        """Each column's cells are separated by spaces."""
        frame = pd.DataFrame({name: cells.split() for name, cells in columns.items()})
        frame.assign(label="a").to_csv(tmp_path / "t.csv", index=False)
        return CaseTable(tmp_path / "t.csv")

    return of


@pytest.mark.parametrize(
    ("columns", "groups", "kind"),
    [
        ({"lesion_id": "a a b NA"}, [0, 0, 1, -1], "lesion"),
        ({"NoduleID": "a a b b"}, [0, 0, 1, 1], "lesion"),
        ({"lesion": "nevus nevus melanoma melanoma"}, [-1] * 4, None),
        ({"lesion": "0 1 0 1"}, [-1] * 4, None),
        ({"patient": "p p q q", "lesion_id": "a b c c"}, [0, 0, 1, 1], "patient"),
        ({"patient": "p NA NA unknown", "lesion_id": "a a b b"}, [0, 0, 1, 1], "patient"),
        ({"patient": "7 NA", "lesion_id": "1 7"}, [0, 1], "patient"),
        ({"patient": "p q r s", "lesion_id": "a a b c"}, [0, 0, 1, 2], "patient"),
        ({"patient": "p p q r", "lesion_no": "1 2 1 1"}, [0, 0, 1, 2], "patient"),
        ({"patient": "p q r s", "study_id": "x x y y"}, [0, 1, 2, 3], "patient"),
        ({"study_id": "x x y z"}, [0, 0, 1, 2], "patient"),
        ({"study_id": "trial trial trial", "image_id": "1 2 3"}, [-1] * 3, None),
        ({"lesion_id": "a a b c", "exam_id": "x y y z"}, [0, 0, 0, 1], "lesion"),
    ],
)
def test_rows_of_one_person_lesion_or_exam_are_one_unit(table, columns, groups, kind):
    given = table(**columns)
    blank = pd.Series("", given.frame.index)
    patients = read_identifiers(given, "patient") if "patient" in columns else blank
    lesions, ids = (pd.DataFrame(cells, blank.index) for cells in read_groupings(given).values())
    units = find_units(patients, lesions, ids)
    assert pd.factorize(units.names.mask(units.names == ""))[0].tolist() == groups
    assert units.kind == kind


@pytest.mark.parametrize(
    ("columns", "patient"),
    [
        ("PatientAge PatientName", "PatientName"),
        ("patient_sex anon_patient_id", "anon_patient_id"),
        ("subject_id_hashed", "subject_id_hashed"),
        ("PatientName PatientID", "PatientID"),
        ("patient_position inpatient", None),
    ],
)
def test_the_patients_column_is_found_under_a_longer_name(table, columns, patient):
    assert table(**dict.fromkeys(columns.split(), "a b")).name("patient") == patient


@pytest.mark.parametrize(
    ("cells", "damage"),
    [
        ("5 1.23457E+11", "was shortened"),
        ("5 1,23E+15", "was shortened"),
        ("5 123456789012345000 123456789012346000", "lost its last digits"),
        ("5-40 02-Jan", "was turned into a date"),
        ("5-40 Mar-15", "was turned into a date"),
        ("5-40 2024-01-02", "was turned into a date"),
        ("5-40 01/02/2024", "was turned into a date"),
    ],
)
def test_identifiers_that_excel_spoilt_are_refused(table, cells, damage):
    with pytest.raises(InputError, match=f"row 3: the identifier .* {damage}"):
        read_identifiers(table(patient=cells), "patient")


def test_long_numbers_in_a_workbook_have_lost_their_last_digits(tmp_path):
    workbook = Workbook()
    for cell in ("patient", 1.23456789012345e19, 1.23456789012346e19):
        workbook.active.append([cell])
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="lost its last digits"):
        read_identifiers(CaseTable(tmp_path / "t.xlsx"), "patient")


def test_sound_identifiers_are_kept(table):
    sound = "007 12E3 MAR-01 1234-56-78 1234567890123450 1234567890123451"
    cells = read_identifiers(table(patient=f"1e+05 12.0 1.23456789012E+11 {sound}"), "patient")
    assert cells.tolist() == ["100000", "12", "123456789012", *sound.split()]


def test_dropped_zeros_and_added_separators_do_not_make_another_person():
    assert identifier_key("007") == identifier_key("7.0") != identifier_key("70")
    assert {identifier_key(cell) for cell in ("1,000", "1.000", "1\xa0000")} == {"1000"}


@hypothesis.given(st.from_regex(PLAIN, fullmatch=True))
def test_a_plain_identifier_names_somebody_and_shows_no_damage(cell):
    assert not names_nobody(cell)
    assert not SCIENTIFIC.fullmatch(cell)
    assert not DATE.fullmatch(cell)
    assert plain_number(cell) == cell
