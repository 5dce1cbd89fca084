from pathlib import Path

import pytest

from medda.data.study import Study
from medda.errors import InputError
from medda.runs.card import ModelCard
from tests.data.toy_sets import (
    TINY,
    exclusions,
    study_of,
    write_class_folders,
    write_images,
    write_lines,
)


@pytest.fixture
def source(tmp_path):
    return write_class_folders(tmp_path / "source", 0, a=4, b=4, c=4)


def test_the_positive_class_can_be_stated(tmp_path):
    source = write_class_folders(tmp_path / "source", 0, cyst=4, mass=6)
    paths = {"source": source, "target": write_class_folders(tmp_path / "target", 50, cyst=1)}
    assert study_of(**paths, positive_class="MASS").labels.positive_class == "mass"
    with pytest.raises(InputError, match="Did you mean 'mass'"):
        study_of(**paths, positive_class="mas")


def test_classes_match_by_name_and_an_absent_one_is_reported(source, tmp_path):
    study = study_of(source=source, target=write_class_folders(tmp_path / "target", 50, B=1, C=2))
    assert (study.labels.classes, study.labels.positive_class) == (("a", "b", "c"), None)
    assert sorted(study.evaluated.cases.table["label"]) == ["b", "c", "c"]
    assert "The cases to score include none of: a." in study.notes


def test_a_target_class_unknown_to_the_source_is_refused_by_name(source, tmp_path):
    with pytest.raises(InputError, match=r"target .* does not have: 'd' \(2\)"):
        study_of(source=source, target=write_class_folders(tmp_path / "target", 50, b=1, d=2))


def test_classes_are_renamed_merged_and_cut_down(source, tmp_path):
    target = write_class_folders(tmp_path / "target", 50, x=1, b=2, d=3)
    study = study_of(
        source=source,
        target={"path": target, "rename": {"X": "c"}},
        rename={"a": "ab", "b": "ab", "typo": "ab"},
        classes=["c", "ab"],
        positive_class="c",
    )
    assert study.labels.classes == ("c", "ab")
    assert class_sizes(study) == [4, 8]
    assert sorted(study.evaluated.cases.table["label"]) == ["ab", "ab", "c"]
    assert exclusions(study) == {("target", "the class is not in data.classes"): 3}
    assert any(note.startswith("Labels chose the target's cases") for note in study.notes)
    assert "The recipe renames classes that no case has: typo." in study.notes


def test_a_recipe_names_the_columns_of_all_manifests_or_of_one(tmp_path):
    write_images(tmp_path, *(f"{number}.png" for number in range(10)))
    rows = [f"{number}.png,{number % 2}" for number in range(10)]
    source = write_lines(tmp_path / "a.csv", "scan,ill", *rows[:8])
    target = write_lines(tmp_path / "b.csv", "scan,krank", *rows[8:])
    study = study_of(
        source=source,
        target={"path": target, "columns": {"label": "krank"}},
        columns={"path": "scan", "label": "ill"},
    )
    assert (study.labels.positive_class, class_sizes(study)) == ("1", [4, 4])
    assert sorted(study.evaluated.cases.table["label"]) == ["0", "1"]


def class_sizes(study):
    labels = [
        *study.source.train.labels,
        *study.source.validation.labels,
        *study.source.test.labels,
    ]
    return [labels.count(label) for label in range(len(study.labels.classes))]


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        ({"a": 3}, {}, "only one class, 'a'"),
        ({"": 3}, {}, "has no labels"),
        ({"a": 3, "b": 1}, {"positive_class": "a"}, "class 'b' is left with 1 image,"),
        ({"a": 3, "b": 3}, {"classes": ["a", "z"]}, "no image of the class 'z'"),
        ({"a": 3, "b": 3, "c": 3}, {"positive_class": "a"}, "needs two classes"),
    ],
)
def test_an_unusable_source_is_refused_before_decoding(tmp_path, counts, settings, message):
    source = write_class_folders(tmp_path / "source", 0, **counts)
    (tmp_path / "undecodable.png").touch()
    with pytest.raises(InputError, match=message):
        study_of(source=source, target=tmp_path / "undecodable.png", **settings)


def test_an_empty_class_folder_is_refused_in_the_source_alone(source, tmp_path):
    target = write_class_folders(tmp_path / "target", 50, a=1)
    (target / "b").mkdir()
    assert len(study_of(source=source, target=target).target) == 1
    (source / "d").mkdir()
    with pytest.raises(InputError, match="no image of the class 'd'"):
        study_of(source=source, target=target)


def test_a_new_site_takes_the_models_spelling_and_is_ordered_by_content(tmp_path):
    card = ModelCard.read(Path(__file__).parents[1] / "runs/format_1/model/model.json")

    def load_case_set(path, classes):
        changed = card.model_copy(update={"classes": tuple(classes), "preprocessing": TINY})
        return Study.for_model(tmp_path, changed, path).evaluated

    write_images(tmp_path, "A/1.png", "A/2.png", "b/3.png", "4.png")
    loaded = load_case_set(tmp_path, ["a", "B", "c"])
    assert sorted(loaded.cases.table["label"]) == ["", "B", "a", "a"]
    assert loaded.pixels.digests == sorted(loaded.pixels.digests)
    alone = [load_case_set(path, []).pixels.digests[0] for path in loaded.cases.table["path"]]
    assert alone == loaded.pixels.digests
    with pytest.raises(InputError, match="'b' "):
        load_case_set(tmp_path, ["a", "c"])
