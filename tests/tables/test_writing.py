import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medda.tables import parse_numbers, read_table, write_csv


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
