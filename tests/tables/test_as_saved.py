"""A manifest or a table of scores gives the clean file's result, however it was saved."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medda.data.sources import read_cases
from medda.label_space import LabelSpace
from medda.reporting.clinical.inputs import read_bare_table
from medda.tables import read_table
from tests.data.toy_sets import write_images

HEADERS = {
    "path": ["PATH", "File name", "image_path", "Image"],
    "label": ["Label", "class", "Ground truth", "y_true"],
    "patient": ["Patient ID", "patient_id", "MRN", "Subject"],
    "site": ["Site", "SITE"],
    "score": ["Score", "prob_edema"],
}
SITES = ["Zürich", "São Paulo", "St. Mary's, east; 2", "Genève", ""]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["edema", "no edema", ""]),
        st.sampled_from(["007", "12", "Ørsted", "p-3", ""]),
        st.sampled_from(SITES),
        st.integers(0, 100).map(lambda percent: f"{percent / 100}"),
    ),
    max_size=6,
).map(lambda rows: [("edema", "1", "", "0.9"), ("no edema", "2", "", "0.25"), *rows])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("as_saved")
    write_images(folder, *(f"scans/é{number}.png" for number in range(8)))
    return folder


def as_text(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@st.composite
def clean_and_saved(draw):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    rows = [[f"scans/é{number}.png", *row] for number, row in enumerate(draw(ROWS))]
    missing, pad, decimal = one_of("", "NA", "#N/A", "NULL"), one_of("", " "), one_of(".", ",")
    path = one_of(str, str.upper, lambda path: ".\\" + path.replace("/", "\\"))
    saved = [
        *one_of([], [["Export of 1 May"], []]),
        [one_of(name, *others) for name, others in HEADERS.items()],
        *(
            [
                path(row[0]),
                *(pad + (cell or missing) + pad for cell in row[1:4]),
                row[4].replace(".", decimal),
            ]
            for row in rows
        ),
        *one_of(
            [], [[""] * 5], [["Total", "2", "", "", "3.5"]], [[], ["", "", "Mean:", "", "0.5"]]
        ),
    ]
    text = as_text(
        saved,
        delimiter=one_of(",", ";", "\t"),
        lineterminator=one_of("\n", "\r\n"),
        quoting=one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    encoding = one_of("utf-8", "utf-8-sig", "cp1252", "utf-16")
    return as_text([list(HEADERS), *rows]).encode(), text.encode(encoding)


def read_each(folder, contents, read):
    for content in contents:
        (folder / "table.csv").write_bytes(content)
        yield read(folder / "table.csv")


@settings(max_examples=25)
@given(clean_and_saved())
def test_a_manifest_gives_the_same_cases(folder, contents):
    clean, saved = read_each(folder, contents, read_cases)
    columns = ["patient", "site", "label", "split"]
    assert [saved.known_columns()[name].tolist() for name in columns] == [
        clean.known_columns()[name].tolist() for name in columns
    ]
    assert all(a.files[0].samefile(b.files[0]) for a, b in zip(clean.refs, saved.refs, strict=True))


@settings(max_examples=25)
@given(clean_and_saved(), st.randoms())
def test_a_table_of_scores_gives_the_same_cohort_and_pairs_in_any_order(folder, contents, random):
    header, *lines = contents[0].splitlines(keepends=True)
    (folder / "baseline.csv").write_bytes(header + b"".join(random.sample(lines, len(lines))))

    def read(path):
        return read_bare_table(path, folder / "baseline.csv", {}, None, None).cohort

    clean, saved = read_each(folder, contents, read)
    assert (saved.label_space, saved.unit) == (
        LabelSpace(("edema", "no edema"), "edema"),
        "patient",
    )
    np.testing.assert_array_equal(saved.labels, clean.labels)
    np.testing.assert_array_equal(saved.patients, clean.patients)
    for output in saved.outputs.values():
        np.testing.assert_array_equal(output.scores, clean.outputs["model"].scores)


@given(st.text(st.characters(categories=["L", "N", "S"]), min_size=1, max_size=12))
def test_utf_8_is_never_taken_for_another_encoding(folder, name):
    (folder / "names.csv").write_text(f"path,site\na,x{name}\n", encoding="utf-8")
    assert read_table(folder / "names.csv", ["path", "site"])["site"].tolist() == [f"x{name}"]
