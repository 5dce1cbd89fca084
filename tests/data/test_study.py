import shutil
from pathlib import Path

import numpy as np
import pytest

from medda.data.study import Study
from medda.errors import InputError
from medda.runs.card import ModelCard
from tests.data.toy_sets import (
    exclusions,
    patients,
    study_of,
    training_view,
    write_class_folders,
    write_dicom,
    write_manifest,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_manifest(tmp_path_factory.mktemp("a") / "a.csv", patients("s", 0, count=20))


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    rows = patients("t", 100, count=10, domain="ward 3")
    return write_manifest(tmp_path_factory.mktemp("b") / "b.csv", rows)


def people(part):
    return set(part.cases.table["patient"])


def test_a_study_accounts_for_every_case(source, target):
    study = study_of(source=source, target=target)
    assert (study.labels.classes, study.labels.positive_class) == (("normal", "sick"), "sick")
    assert (study.transductive, study.simulated_shift, study.source.labelled_target) == (
        True,
        False,
        None,
    )
    assert list(study.case_flow) == [
        *["path", "patient", "site", "label", "domain", "split", "excluded", "given_domain"]
    ]
    assert study.case_flow.groupby(["domain", "split"]).size().to_dict() == {
        ("source", "train"): 24,
        ("source", "validation"): 8,
        ("source", "test"): 8,
        ("target", "adaptation"): 20,
    }
    listed = study.case_flow.set_index("path")
    for split in ("train", "validation", "test"):
        part = getattr(study.source, split)
        rows = listed.loc[part.cases.table["path"]]
        assert set(rows["split"]) == {split}
        assert rows["label"].tolist() == [study.labels.classes[label] for label in part.labels]
    assert study.target.digests == sorted(study.target.digests) == study.evaluated.pixels.digests


def test_an_unclear_positive_class_is_asked_for_before_decoding(tmp_path):
    source = write_class_folders(tmp_path / "source", 0, gesund=4, krank=6)
    (tmp_path / "undecodable.png").touch()
    with pytest.raises(InputError, match=r"'gesund' and 'krank'.*data\.positive_class"):
        study_of(source=source, target=tmp_path / "undecodable.png")


def test_the_seed_decides_the_splits(source, target):
    views = [training_view(study_of(seed, source=source, target=target)) for seed in (0, 0, 1)]
    assert views[0] == views[1] != views[2]


def test_paths_and_row_order_decide_nothing(source, target, tmp_path):
    moved = write_manifest(tmp_path / "z.csv", patients("renamed", 0, count=20)[::-1])
    before = training_view(study_of(source=source, target=target))
    assert training_view(study_of(source=moved, target=target)) == before


def test_target_labels_in_a_manifest_change_nothing(source, target, tmp_path):
    rows = patients("t", 100, count=10)
    labels = np.random.default_rng(0).permutation([row.pop("label") for row in rows])
    shuffled = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    for settings in ({}, {"classes": ["sick", "normal"]}):
        before = training_view(study_of(source=source, target=target, **settings))
        for name, changed in (("shuffled.csv", shuffled), ("deleted.csv", rows)):
            manifest = write_manifest(tmp_path / name, changed)
            assert training_view(study_of(source=source, target=manifest, **settings)) == before


@pytest.mark.parametrize("share", [None, [0.2, 0.7]])
def test_target_labels_in_folders_change_nothing(source, tmp_path, share):
    folder = write_class_folders(tmp_path, 100, normal=6, sick=6)
    settings = {"source": source, "target": {"path": folder, "share": share}}
    before = training_view(study_of(**settings))
    for number, file in enumerate(sorted(folder.glob("*/*.png"))):
        file.rename(folder / ("sick", "normal")[number % 2] / f"moved{-number}.png")
    assert training_view(study_of(**settings)) == before
    for file in list(folder.glob("*/*.png")):
        file.rename(folder / file.name)
    unlabelled = study_of(**settings)
    assert training_view(unlabelled) == before
    assert set(unlabelled.evaluated.cases.table["label"]) == {""}


def test_a_test_domain_is_scored_in_place_of_the_target(source, target, tmp_path):
    test = write_manifest(tmp_path / "later.csv", patients("u", 200, count=2))
    study = study_of(source=source, target=target, test=test)
    assert (people(study.evaluated), len(study.target)) == ({"u0", "u1"}, 20)
    assert not study.transductive
    assert study_of(source=source, target=target, test=target).transductive


def test_without_a_target_the_test_set_or_the_sources_own_is_scored(source, target):
    alone, tested = study_of(source=source), study_of(source=source, test=target)
    assert alone.evaluated is alone.source.test
    assert people(tested.evaluated) == {f"t{number}" for number in range(10)}
    for study in (alone, tested):
        assert (study.target, study.transductive, study.seen.unlabelled) == (None, False, ())
        assert len(study.seen.labelled) == 32
    adapted = study_of(source=source, target=target)
    assert alone.source.train.pixels.digests == adapted.source.train.pixels.digests


def test_a_labelled_fraction_is_blind_to_labels_and_is_never_scored(source, target, tmp_path):
    study = study_of(source=source, target=target, labelled_target_fraction=0.3)
    few = study.source.labelled_target
    assert (len(people(few)), len(people(study.evaluated)), len(study.target)) == (3, 7, 14)
    assert not people(few) & people(study.evaluated)
    assert few.labels.tolist() == [int(name[1:]) % 2 for name in few.cases.table["patient"]]
    assert (study.case_flow["split"] == "labelled").sum() == 6
    relabelled = write_manifest(tmp_path / "b.csv", patients("t", 100, count=10, label="sick"))
    again = study_of(source=source, target=relabelled, labelled_target_fraction=0.3)
    assert people(again.source.labelled_target) == people(few)


def test_an_explicit_labelled_target_leaves_the_evaluation(source, target):
    few = {"path": target, "where": {"patient": ["t0", "t1"]}}
    study = study_of(source=source, target=target, labelled_target=few)
    assert people(study.source.labelled_target) == {"t0", "t1"}
    assert people(study.evaluated) == {f"t{number}" for number in range(2, 10)}
    assert exclusions(study) == {("target", "the patient is in the labelled target"): 4}


def test_a_labelled_fraction_of_an_unlabelled_target_is_refused(source, tmp_path):
    flat = write_class_folders(tmp_path, 100, images=4)
    with pytest.raises(InputError, match=r"No labelled target case is left.*no label"):
        study_of(source=source, target=flat, labelled_target_fraction=0.5)


def test_unreadable_files_are_reported_together_or_counted(tmp_path):
    source = write_class_folders(tmp_path / "source", 0, normal=4, sick=4)
    target = write_class_folders(tmp_path / "target", 50, normal=2)
    (source / "normal/empty.png").touch()
    (target / "normal/cut.png").write_bytes((target / "normal/50.png").read_bytes()[:90])
    with pytest.raises(InputError, match=r"(?s)2 of 12 images.*empty\.png.*cut\.png"):
        study_of(source=source, target=target)
    study = study_of(source=source, target=target, on_unreadable="exclude")
    assert exclusions(study) == {("source", "unreadable"): 1, ("target", "unreadable"): 1}
    assert "Excluded 1 of 9 source cases: unreadable." in study.notes
    assert len(study.target) == 2


def test_a_virtual_site_is_made_after_patients_are_split(source):
    shares = {"root": source, "source": {"share": [0, 0.7]}}
    plain = study_of(**shares, target={"share": [0.7, 1]})
    noisy = study_of(**shares, target={"share": [0.7, 1], "scanner": "gaussian_noise:3"})
    assert (len(people(noisy.evaluated)), exclusions(noisy)) == (6, {})
    assert noisy.simulated_shift
    assert noisy.target.digests == plain.target.digests
    assert training_view(noisy)[3][:3] == training_view(plain)[3][:3]
    assert training_view(noisy)[3][3] != training_view(plain)[3][3]


def test_two_datasets_join_in_one_label_space(source, tmp_path):
    other = write_class_folders(tmp_path, 300, mel=8, nv=8)
    study = study_of(
        source=[{"path": path, "share": [0, 0.75]} for path in (source, other)],
        target=[{"path": path, "share": [0.75, 1]} for path in (source, other)],
    )
    assert study.labels.classes == ("mel", "normal", "nv", "sick")
    assert (len(study.target), study.evaluated.cases.unit) == (14, "image")


def test_domains_are_chosen_by_a_dicom_tag(tmp_path):
    for seed in range(12):
        view = "PA" if seed < 8 else "AP"
        write_dicom(tmp_path / "01"[seed % 2] / f"{seed}.dcm", seed, ViewPosition=view, KVP="90.0")
    source = {"where": {"viewposition": "pa", "KVP": 90}}
    study = study_of(root=tmp_path, source=source, target={"where": {"ViewPosition": "AP"}})
    assert study.case_flow["domain"].value_counts().to_dict() == {"source": 8, "target": 4}


@pytest.mark.parametrize(
    ("target_domain", "message"),
    [
        ({"where": {"patiant": "t1"}}, "Did you mean 'patient'"),
        ({"where": {"domain": "ward 4"}}, "Did you mean 'ward 3'"),
        ({"where": {"site": "north"}}, "No site is known"),
        ({"share": [0.5, 0.51]}, "of the 10 patients .* is empty"),
    ],
)
def test_a_selection_of_nothing_is_refused(source, target, target_domain, message):
    with pytest.raises(InputError, match=message):
        study_of(source=source, target={"path": target, **target_domain})


def test_notes_hold_no_identifier_or_file_name(tmp_path):
    rows = patients("SECRET", 0, site="north")
    source = write_manifest(tmp_path / "SECRET.csv", [*rows, rows[0] | {"label": ""}])
    target = write_manifest(tmp_path / "b.csv", [*patients("SECRET", 100, count=2), rows[0]])
    shutil.copy(source, tmp_path / "SECRET_images/1.png")
    study = study_of(source=source, target=target, on_unreadable="exclude")
    assert len(exclusions(study)) == 3
    assert "SECRET" not in " ".join([*study.notes, *study.case_flow["excluded"]])


def test_a_finished_models_study_has_no_source_and_keeps_every_column(tmp_path):
    card = ModelCard.read(Path(__file__).parents[1] / "runs/format_1/model/model.json")
    cells = {"count": 2, "label": card.classes[0], "domain": "ward 3"}
    target = write_manifest(tmp_path / "target.csv", patients("t", 0, **cells))
    test = write_manifest(tmp_path / "test.csv", patients("u", 10, **cells))
    study = Study.for_model(tmp_path, card, target, test)
    assert (study.source, study.transductive, study.seen.labelled) == (None, False, None)
    assert set(study.seen.unlabelled) == set(study.seen.marks(study.target.digests))
    assert people(study.evaluated) == {"u0", "u1"}
    assert study.case_flow.groupby(["domain", "split", "given_domain"]).size().to_dict() == {
        ("target", "adaptation", "ward 3"): 4,
        ("test", "test", "ward 3"): 4,
    }
    assert Study.for_model(tmp_path, card, target).transductive
