import pytest

from medda.data.domains import read_domains
from medda.data.notes import Notes
from medda.recipe.data import DataSettings
from tests.data.datasets import test_adapters
from tests.data.toy_sets import write_manifest


def coded_manifest(root):
    codes = [("train", 1), ("train", 0), ("test", 0)]
    rows = [{"seed": n, "split": split, "pneumonia": code} for n, (split, code) in enumerate(codes)]
    return write_manifest(root / "cases.csv", rows)


def notes_by_split(root):
    domains = {
        role: {"where": {"split": split}, "finding": "pneumonia"}
        for role, split in (("source", "train"), ("target", "test"))
    }
    notes = Notes()
    read_domains(DataSettings(root=root, **domains), notes)
    return notes.sentences


@pytest.mark.parametrize("is_published", [True, False])
def test_each_domain_counts_its_own_findings(tmp_path, is_published):
    test_adapters.nih(tmp_path)
    second = "with other findings only, taken as negative" if is_published else "negative"
    assert notes_by_split(tmp_path if is_published else coded_manifest(tmp_path)) == [
        f"Source data. Labelled by the finding pneumonia: 1 positive; 1 {second}.",
        "Target data. Labelled by the finding pneumonia: 1 negative.",
    ]


def test_a_count_of_the_whole_set_says_so(tmp_path):
    test_adapters.nih(tmp_path)
    (tmp_path / "images_001/images/1_000.png").unlink()
    expected = "Target data, before selection. Rows of the table whose image is absent: 1."
    assert expected in notes_by_split(tmp_path)
