import csv
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from medda.errors import InputError
from medda.tables import parse_numbers, read_table, write_csv

EXPECT = ("path", "label", "patient", "site")
CLEAN = "path,label,patient\na.png,None,007\nb.png,NA,7\n"
CONTENT = {"path": ["a.png", "b.png"], "label": ["None", "NA"], "patient": ["007", "7"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, EXPECT)

    return read


@pytest.fixture
def workbook():
    return Workbook()


@pytest.fixture
def read_workbook(workbook, tmp_path):
    def read():
        workbook.save(tmp_path / "table.xlsx")
        return read_table(tmp_path / "table.xlsx", EXPECT)

    return read


def fill(sheet, *rows):
    for row in rows:
        sheet.append(row)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("path,label", ' PATH\xa0,"Label"'),
        CLEAN.replace("b.png", "path,label,patient\nb.png"),
        "\ufeff" + CLEAN,
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Export of 1 May, ward 3\n\n" + CLEAN.replace(",", ";"),
        "Site,Vienna\nLabel\n" + CLEAN,
    ],
)
def test_text_as_people_save_it_reads_like_a_clean_file(read, text):
    assert read(text).to_dict("list") == CONTENT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("site", ["Zürich", "São Paulo", "Genève", "Århus", "España", "œ – 5 µg"])
def test_a_short_table_keeps_its_accents_in_each_of_excels_encodings(read, encoding, site):
    assert list(read(f"path,site\r\na,{site}\r\n".encode(encoding))["site"]) == [site]


def test_rows_keep_their_numbers_in_the_file(read):
    assert list(read("sep=,\nTitle\npath,label\n\na,x\nb,y\n").index) == [5, 6]


def test_one_expected_name_is_enough_and_other_columns_keep_their_spelling(read):
    assert list(read("File;LABEL;Age, years\na;x;3\n")) == ["File", "label", "Age, years"]


def test_a_single_column_keeps_its_commas(read):
    assert list(read("path\nchest, front.png\n")["path"]) == ["chest, front.png"]


def test_an_unnamed_column_with_data_is_kept(read):
    assert read(",path\n0,a\n").to_dict("list") == {"column 1": ["0"], "path": ["a"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("a.png,cat\n", "no column named any of: path, label.*'a.png, cat'"),
        (CLEAN + "c,d.png,x,8\n", "row 4 has 4 cells, and the header names 3"),
        (CLEAN + "c.png,8\n", "row 4 has 2 cells"),
        (CLEAN + '"c.png,x,8\nd.png,y,9\n', "row 4: a quotation mark"),
        ("path,Label,LABEL\na,b,c\n", "row 1: 2 columns are named 'label'"),
        (b"path\n" + bytes(range(256)), "Save it as 'CSV UTF-8'"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize(("name", "cause"), [("t.xls", "not read"), ("t.xlsx", "not an Excel")])
def test_other_formats_are_refused(read, name, cause):
    with pytest.raises(InputError, match=cause):
        read(CLEAN, name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv is not a file"):
        read_table(tmp_path / "absent.csv", EXPECT)


def test_the_size_limit_counts_a_workbook_unpacked(monkeypatch, read, workbook, read_workbook):
    monkeypatch.setattr("medda.tables.spreadsheets.MAX_BYTES", 20_000)
    with pytest.raises(InputError, match="limit for a table"):
        read(CLEAN * 1000)
    fill(workbook.active, ["path"], ["x" * 30_000])
    with pytest.raises(InputError, match="limit for a table"):
        read_workbook()


def test_a_workbook_reads_like_a_clean_file(workbook, read_workbook):
    fill(workbook.active, ["Read me first"])
    sheet = workbook.create_sheet()
    fill(sheet, ["Title"], [], [None, "Path ", "LABEL", "patient"], [None, "a.png", "None", 7])
    fill(sheet, [], [None, "b.png", "NA", 7.0])
    sheet["D4"].number_format = "000"
    table = read_workbook()
    assert table.to_dict("list") == CONTENT
    assert list(table.index) == [4, 6]


def test_workbook_cells_become_plain_text(workbook, read_workbook):
    values = [0.25, -1, True, datetime(2024, 2, 1), 1e16]
    fill(workbook.active, ["label"], *([value] for value in values))
    assert list(read_workbook()["label"]) == ["0.25", "-1", "TRUE", "2024-02-01", "1" + "0" * 16]


def test_a_merged_patient_applies_to_each_of_its_rows(workbook, read_workbook):
    fill(workbook.active, ["path", "patient"], ["a", "P1"], ["b"], ["c"])
    workbook.active.merge_cells("B2:B3")
    assert list(read_workbook()["patient"]) == ["P1", "P1", ""]


def test_merged_cells_are_those_of_the_tables_own_sheet(workbook, read_workbook):
    fill(workbook.active, ["path", "patient"], ["a", "P1"], ["b"])
    before = read_workbook()
    notes = workbook.create_sheet("Notes", 0)
    notes["A2"] = "=1+1"
    notes.merge_cells("B2:B3")
    assert read_workbook().equals(before)


def test_an_uncalculated_formula_is_not_taken_for_a_blank(workbook, read_workbook):
    fill(workbook.active, ["path", "label"], ["a", "=LEFT(A2)"])
    with pytest.raises(InputError, match="cell B2 holds a formula"):
        read_workbook()


def test_two_sheets_that_fit_are_refused_until_one_is_hidden(workbook, read_workbook):
    fill(workbook.active, ["path"], ["a"])
    fill(workbook.create_sheet("More"), ["path"], ["b"])
    with pytest.raises(InputError, match=r"several sheets.*Sheet, More"):
        read_workbook()
    workbook["More"].sheet_state = "hidden"
    assert list(read_workbook()["path"]) == ["a"]


def cells_of(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =A1", "a;=A1", "a\r=A1"])
def test_text_never_starts_a_formula(tmp_path, text, delimiter):
    write_csv(pd.DataFrame({text: [text]}), tmp_path / "t.csv")
    cells = cells_of(tmp_path / "t.csv", delimiter)
    assert cells
    assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"score": [-1e-7, 0.1 + 0.2], "count": [-2, 3], "label": ["-1", None]})
    write_csv(frame, tmp_path / "t.csv")
    assert cells_of(tmp_path / "t.csv")[3:] == ["-1e-07", "-2", "-1", repr(0.1 + 0.2), "3", ""]
    scores = parse_numbers(read_table(tmp_path / "t.csv", ["score"])["score"], "t.csv")
    assert list(scores) == list(frame["score"])


def test_a_table_without_rows_keeps_its_header(tmp_path):
    write_csv(pd.DataFrame({"a": [], "b": []}), tmp_path / "t.csv")
    assert cells_of(tmp_path / "t.csv") == ["a", "b"]


@given(st.lists(st.text("=+-@'\";,\t\n é1", max_size=6).map(str.strip), min_size=1, max_size=30))
def test_text_comes_back_as_written(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    frame = pd.DataFrame({"path": "a.png", "=label": texts})
    write_csv(frame, path)
    assert read_table(path, ["path"]).to_dict("list") == frame.to_dict("list")
