import numpy as np
import pytest

import medda
from medda.methods import METHODS
from medda.methods.auto import Auto
from medda.models.model import load_model
from medda.training.prevalence import Evidence
from tests import toy
from tests.training.arrays import (
    assert_same_weights,
    feature_task,
    fit,
    fit_baseline,
    frozen_encoder,
    tiny_recipe,
)
from tests.training.test_validation import Diverger, Wrecker

LINEAR = {"model__head": "linear", "train__augment": False}  # These features come from no image.


def site(count, prevalence, seed, scanner=0.0):
    """The class shows in half of the features; the scanner raises them all, unevenly."""
    rng, width = np.random.default_rng(seed), frozen_encoder().width
    labels = (np.arange(count) < prevalence * count).astype(int)
    finding = 0.7 * (np.arange(width) % 2)
    cast = scanner * np.random.default_rng(0).normal(0.5, 1, width)
    return rng.normal(size=(count, width)) + labels[:, None] * finding + cast, labels


def search(folder, target, **overrides):
    recipe = tiny_recipe(
        "auto", model__freeze="all", train__steps=40, train__batch_size=32, **overrides
    )
    task = feature_task(recipe, site(300, 0.5, 1), site(200, 0.5, 2), target)
    baseline = fit_baseline(task, recipe, folder)
    result = fit(task, recipe, folder, baseline)

    def balanced_accuracy(model):
        decided = model.decide(model.probabilities(task.data.target))
        return np.mean([np.mean(decided[target[1] == label] == label) for label in (0, 1)])

    return result, baseline, balanced_accuracy


def test_a_scanner_shift_is_adapted_to_by_the_average_of_the_candidates(tmp_path):
    result, baseline, score = search(tmp_path, site(300, 0.5, 3, scanner=1.5))
    assert result.choice.chosen == "average"
    assert [one.name for one in result.choice.candidates] == [
        "source_only",
        "adabn",
        *Auto.candidates,
        "average",
    ]
    assert score(result.model) > max(0.9, score(baseline) + 0.1)


def test_a_rare_disease_is_left_alone_probabilities_and_all(tmp_path):
    result, baseline, score = search(tmp_path, site(600, 0.05, 3))
    assert result.choice.reason.startswith("Not adapted")
    assert_same_weights(result.model, baseline)
    assert score(result.model) == score(baseline)
    assert result.model.card == baseline.card


@pytest.mark.parametrize(
    ("evidence", "chosen", "reason"),
    [
        (Evidence(0.6, 0.1, 0.4, 0.99), "source_only", "prevalence alone explains 60%"),
        (Evidence(0.3, 0.22, 0.25, 0.99, doubt=2.5), "source_only", "alone explains 30%"),
        (Evidence(0.1, 0.4, 0.4, 0.99), "source_only", "no information to regain"),
        (Evidence(0.1, 0.4, 0.44, 0.8), "source_only", "too unsure"),
        (Evidence(0.1, 0.1, 0.4, 0.8), "adabn", "too unsure"),
        (Evidence(0.2, 0.5, 0.45, 0.99, doubt=2.5), "source_only", "where prevalence differs"),
        (Evidence(0.1, 0.1, 0.4, 0.55), "source_only", "nothing to transfer"),
        (Evidence(0.1, 0.1, 0.4, 0.99, cases=9), "source_only", "9 cases cannot stand for a site"),
    ],
)
def test_nothing_is_trained_against_the_evidence(evidence, chosen, reason, tmp_path, monkeypatch):
    monkeypatch.setattr("medda.training.prevalence.gather_evidence", lambda *_: evidence)
    result = search(tmp_path, site(300, 0.5, 3, scanner=1.5))[0]
    assert (result.choice.chosen, result.history) == (chosen, [])
    assert reason in result.choice.reason


def test_a_scanner_that_passes_in_part_for_prevalence_is_adapted_to():
    assert Evidence(0.36, 0.44, 0.48, 0.99, doubt=1.6).objection(has_source=False) is None


def test_statistics_alone_need_a_clear_gain_if_they_leave_the_model_unsure():
    evidence = Evidence(0.1, 0.29, 0.31, 0.99, doubt=2.2)
    assert "stay 2.2 times as unsure" in evidence.objection(has_source=False)
    assert evidence.objection(has_source=True) is None
    assert evidence._replace(information_after=0.4).objection(has_source=False) is None


def test_collapsed_and_diverged_candidates_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))
    METHODS.add("wrecker", Wrecker)
    METHODS.add("diverger", Diverger)
    monkeypatch.setattr(Auto, "candidates", ("wrecker", "diverger", "dsan"))
    choice = search(tmp_path, site(300, 0.5, 3, scanner=1.5))[0].choice
    dropped = {one.name: one.dropped for one in choice.candidates if one.dropped}
    assert dropped == {"wrecker": "the features died", "diverger": "it diverged"}
    assert choice.reason.endswith("weights of dsan.")


def test_with_no_sound_candidate_it_uses_the_targets_statistics(tmp_path, monkeypatch):
    monkeypatch.setattr(Auto, "candidates", ())
    result, _, score = search(tmp_path, site(300, 0.5, 3, scanner=1.5))
    assert result.choice.chosen == "adabn"
    assert score(result.model) > 0.9


def test_matching_classes_protects_the_threshold_from_a_change_in_prevalence(tmp_path):
    target, specificity = site(600, 0.15, 3, scanner=1.5), {}
    for match in (False, True):
        recipe = tiny_recipe(
            "dann", model__freeze="all", train__steps=40, train__match_classes=match
        )
        task = feature_task(recipe, site(300, 0.5, 1), site(200, 0.5, 2), target)
        model = fit(task, recipe, tmp_path / str(match)).model
        specificity[match] = np.mean(
            model.decide(model.probabilities(task.data.target))[target[1] == 0] == 0
        )
    assert specificity[True] > specificity[False] + 0.05


def test_it_resumes_exactly_and_its_report_gives_the_reason(
    sites, tmp_path, interrupt_at, monkeypatch
):
    monkeypatch.setattr(
        "medda.training.prevalence.gather_evidence", lambda *_: Evidence(0, 0.1, 0.4, 1)
    )
    settings = {"method.name": "auto", "model.freeze": "all"}
    unbroken = toy.train_tiny(sites, tmp_path / "unbroken", settings)
    with interrupt_at("consistency", 8):
        toy.train_tiny(sites, tmp_path / "run", settings)
    toy.train_tiny(sites, tmp_path / "run", settings, resume=True)
    assert_same_weights(load_model(tmp_path / "run"), load_model(unbroken.folder))
    assert "averaging the weights" in (unbroken.folder / "report.html").read_text()
    assert "candidates" in [table.name for table in unbroken.report.tables]


@pytest.mark.parametrize(
    ("classes", "stated"),
    [(toy.CLASSES, 0.02), (("a", "b", "c"), {"a": 0.9, "B": 0.07, "c": 0.03})],
)
def test_a_stated_prevalence_moves_the_probabilities_of_a_source_model_and_no_decision(
    classes, stated, tmp_path
):
    sites, frozen = (
        toy.write_sites(tmp_path, classes),
        {"model.freeze": "all", "method.name": "source_only"},
    )
    plain = toy.train_tiny(sites, tmp_path / "plain", frozen).folder
    moved = toy.train_tiny(
        sites, tmp_path / "moved", frozen | {"decision.prevalence": stated}
    ).folder
    before, after = (medda.predict(run, sites.target) for run in (plain, moved))
    assert after["prediction"].equals(before["prediction"])
    first, last = f"prob_{classes[0]}", f"prob_{classes[-1]}"
    factor = 0.02 / 0.98 if len(classes) == 2 else 0.03 / 0.9
    np.testing.assert_allclose(
        after[last] / after[first], factor * before[last] / before[first], rtol=1e-6
    )


def test_a_linear_head_is_adapted_in_closed_form(tmp_path):
    result, baseline, score = search(tmp_path, site(300, 0.5, 3, scanner=1.5), **LINEAR)
    assert (result.choice.chosen, result.history) == ("concentrated", [])
    # This scanner makes every healthy case look ill, and leaves two clear groups.
    assert (score(baseline), score(result.model)) == (0.5, pytest.approx(0.98, abs=0.01))


@pytest.mark.parametrize("stated", [None, 0.025, 0.05, 0.075])
def test_a_linear_head_is_not_harmed_by_a_rare_disease_or_a_misstated_one(stated, tmp_path):
    settings = LINEAR | {"decision__prevalence": stated}
    result, baseline, score = search(tmp_path, site(600, 0.05, 3), **settings)
    assert score(result.model) >= score(baseline) - 0.01


def test_a_stated_prevalence_mends_the_threshold_of_a_named_method(tmp_path):
    target, scores = site(600, 0.1, 3, scanner=1.5), {}
    for stated in (None, 0.1):
        settings = {"train__match_classes": False, "decision__prevalence": stated}
        recipe = tiny_recipe("adabn", model__freeze="all", train__steps=40, **settings)
        task = feature_task(recipe, site(300, 0.5, 1), site(200, 0.5, 2), target)
        model = fit(task, recipe, tmp_path / str(stated)).model
        scores[stated] = np.mean(model.decide(model.probabilities(task.data.target)) == target[1])
    assert scores[0.1] > scores[None] + 0.1


@pytest.mark.parametrize(
    ("share", "scanner", "chosen"), [(0.6, 0, "source_only"), (0.2, 1, "offset")]
)
def test_findings_are_moved_for_another_scanner_and_not_for_sicker_patients(
    share, scanner, chosen, tmp_path
):
    def patients(count, seed, share=0.2, scanner=0):
        rng = np.random.default_rng(seed)
        labels = (rng.random((count, 2)) < share).astype(np.int64)
        features = rng.normal(scanner, size=(count, frozen_encoder().width))
        features[:, :16] += 2 * labels.repeat(8, axis=1)
        return features, labels

    recipe, target = tiny_recipe("auto", **LINEAR), patients(300, 3, share, scanner)
    task = feature_task(recipe, patients(400, 1), patients(200, 2), target)
    result = fit(task, recipe, tmp_path)
    decided = result.model.decide(result.model.probabilities(task.data.target))
    assert result.choice.chosen == chosen
    assert np.mean(decided == target[1]) > 0.95
