import numpy as np
import pytest

from medda.errors import InputError
from tests.data.toy_sets import exclusions, patients, study_of, write_image, write_manifest


@pytest.fixture
def split_source(tmp_path):
    target = write_image(tmp_path / "target.png", 999)

    def split(rows, seed=0, **settings):
        source = write_manifest(tmp_path / "source.csv", rows)
        study = study_of(seed, source=source, target=target, **settings)
        return study, study.case_flow[(study.case_flow["domain"] == "source")]

    return split


@pytest.mark.parametrize("seed", range(4))
def test_no_patient_or_copy_lies_in_two_splits(split_source, seed):
    rng = np.random.default_rng(seed)
    pictures = [*range(55), *range(5)]
    rows = [
        {"seed": picture, "patient": rng.integers(40), "label": rng.choice([*"aaaabbc"])}
        for picture in pictures
    ]
    study, cases = split_source(rows, seed)
    assert cases.groupby("patient")["split"].nunique().max() == 1
    assert cases.groupby(np.array(pictures))["split"].nunique().max() == 1
    assert set(study.source.train.labels) == set(study.source.validation.labels) == {0, 1, 2}
    assert any("kept in one split with it: 10." in note for note in study.notes)


def test_each_class_is_divided_in_the_stated_fractions(split_source):
    rows = patients("a", 0, 30, 1, label="normal") + patients("b", 100, 10, 1, label="sick")
    study, _ = split_source(rows, validation_fraction=0.2, test_fraction=0.1)
    sizes = [
        np.bincount(s.labels).tolist()
        for s in (study.source.train, study.source.validation, study.source.test)
    ]
    assert sizes == [[21, 7], [6, 2], [3, 1]]


def test_a_class_of_two_patients_is_trained_and_validated_on(split_source):
    study, _ = split_source(
        patients("a", 0, 6, label="normal") + patients("b", 100, 2, label="sick")
    )
    assert [list(s.labels).count(1) for s in (study.source.train, study.source.validation)] == [
        2,
        2,
    ]
    assert "The source's test split has no case of: sick." in study.notes


def test_too_few_patients_for_a_test_split_are_refused(split_source):
    with pytest.raises(InputError, match="three or more patients of each class"):
        split_source(patients("p", 0, count=4))


def test_stated_splits_are_kept_and_a_missing_one_is_drawn_from_train(split_source):
    rows = patients("a", 0, 12, split="train") + patients("b", 100, 4, split="Testing")
    study, _ = split_source(rows)
    assert set(study.source.test.cases.table["patient"]) == {"b0", "b1", "b2", "b3"}
    assert (len(study.source.train.cases), len(study.source.validation.cases)) == (20, 4)


def test_a_patient_stated_in_two_splits_is_not_trained_on(split_source):
    rows = patients("p", 0, 8, split="train") + patients("p", 100, 2, split="val")
    study, _ = split_source(rows)
    assert set(study.source.validation.cases.table["patient"]) == {"p0", "p1"}
    assert len(study.source.validation.cases) == 4
    assert list(exclusions(study).values()) == [4]


def test_stated_splits_that_cannot_be_used_are_refused(split_source):
    with pytest.raises(InputError, match="splits named fold1"):
        split_source(patients("a", 0, split="train") + patients("b", 100, split="fold1"))
    with pytest.raises(InputError, match="validation split has no case of: sick"):
        split_source(patients("a", 0, split="train") + patients("b", 100, 1, split="val"))
