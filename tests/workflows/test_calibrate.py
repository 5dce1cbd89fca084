import json
import shutil

import numpy as np
import pandas as pd
import pytest

import medda
from medda.metrics.summary import summarise
from medda.reporting.clinical.inputs import read_bare_table
from medda.runs.card import ModelCard
from tests import toy
from tests.reporting.fabricated import SKIN, fabricate_run
from tests.workflows.vendor import write_scores


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Its scores run high, and more so on one scanner."""
    monkeypatch.chdir(tmp_path)
    return write_scores(tmp_path / "site.csv", shift=2, labelled=True)


def evaluation(path, threshold=None, **options):
    return read_bare_table(path, None, {}, None, threshold, **options)


def rates(table, threshold):
    return ((table.score >= threshold) == (table.label == "cancer")).groupby(table.label).mean()


@pytest.mark.parametrize(("rate", "label"), [("sensitivity", "cancer"), ("specificity", "normal")])
def test_a_guarantee_holds_on_other_patients_and_states_its_cost(site, cli, tmp_path, rate, label):
    printed = cli("calibrate", "site.csv", f"--{rate}", 0.9, "--out", "out").out
    decision = json.loads((tmp_path / "out" / "decision.json").read_text())
    later = write_scores(tmp_path / "later.csv", 5000, shift=2, seed=1)
    assert 0.9 < rates(later, decision["threshold"])[label] < 0.97
    assert decision["specificity"] == pytest.approx(rates(site, decision["threshold"])["normal"])
    assert "The cost is a" in printed


def test_the_order_of_the_rows_does_not_move_the_threshold(site):
    site[::-1].to_csv("backwards.csv", index=False)
    found = (medda.calibrate(f"{n}.csv", sensitivity=0.9, out=n) for n in ("site", "backwards"))
    assert len({one.decision.threshold for one in found}) == 1


def test_the_patients_who_set_a_threshold_test_every_threshold_but_that(site):
    site[:400].to_csv("part.csv", index=False)
    threshold = medda.calibrate("part.csv", sensitivity=0.9, out="out").decision.threshold
    called = site.assign(prediction=np.where(site.score >= threshold, "cancer", "normal"))
    called.to_csv("called.csv", index=False)
    for tested in (
        evaluation("site.csv", decision="out"),
        evaluation("site.csv", round(threshold, 3)),
        evaluation("called.csv"),
    ):
        assert tested.left_out == {"used for calibration": 400}
    assert not evaluation("site.csv", 0.3).left_out
    worklist = medda.sample("site.csv", n=400, purpose="testing", decision="out", out="list.csv")
    assert worklist.table["patient"].min() == "00200"


@pytest.mark.parametrize("prevalence", [0.4, 0.05])
def test_alignment_undoes_a_shift_and_not_a_change_of_prevalence(tmp_path, prevalence):
    reference = write_scores(tmp_path / "a.csv", 2000, labelled=True)
    site = write_scores(tmp_path / "b.csv", 2000, prevalence, shift=1.5, seed=1)
    options = {"reference": tmp_path / "a.csv", "threshold": 0.5, "prevalence": prevalence}
    moved = medda.calibrate(tmp_path / "b.csv", **options, out=tmp_path / "out").decision.threshold
    assert rates(site, 0.5).mean() < 0.84
    assert rates(site, moved).mean() == pytest.approx(rates(reference, 0.5).mean(), abs=0.04)


def test_each_device_gets_its_own_threshold_or_the_reason_why_not(site, tmp_path):
    site.loc[:9, "scanner"] = "Portable"
    site.to_csv("site.csv", index=False)
    new, old, portable = medda.calibrate(
        "site.csv", sensitivity=0.9, by="scanner", out="out"
    ).decision.devices
    assert new.threshold > old.threshold
    assert (portable.threshold, "at least 29 positive" in portable.refusal) == (None, True)
    later = write_scores(tmp_path / "later.csv", shift=2, seed=1)
    later.loc[:1, "scanner"] = "Portable"
    later.to_csv("later.csv", index=False)
    tested = evaluation("later.csv", decision="out")
    expected = later.score >= later.scanner.map({"New": new.threshold, "Old": old.threshold})
    assert tested.left_out == {"no prediction": 2}
    assert (tested.cohort.outputs["model"].predictions == 0).tolist() == expected[2:].tolist()


def test_refitted_probabilities_hold_on_other_patients(site, tmp_path):
    medda.calibrate("site.csv", probabilities=True, out="out")
    write_scores(tmp_path / "later.csv", shift=2, seed=1, labelled=True)
    before, after = (
        evaluation("later.csv", decision=one).metrics("model") for one in (None, "out")
    )
    assert before["calibration_intercept"].value < -1
    assert abs(after["calibration_intercept"].value) < 0.3
    assert after["sensitivity"] == before["sensitivity"]


def test_several_classes_can_have_their_probabilities_refitted(tmp_path):
    run = fabricate_run(tmp_path / "run", SKIN, skill={"model": 1}, patients=300)
    with pytest.raises(medda.InputError, match="between two classes"):
        medda.calibrate(run, sensitivity=0.9, out=tmp_path / "out")
    table = medda.calibrate(run, probabilities=True, out=tmp_path / "out").report.tables[0]
    _, before, after = next(row for row in table.rows if row[0] == "Brier score")
    assert after.value < before.value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Say what to calibrate"),
        ("--sensitivity 0.999", "at least 2,995 positive patients"),
        ("--sensitivity 90", "between 0 and 1"),
        ("--sensitivity 0.9 --specificity 0.9", "Give one"),
        ("--sensitivity 0.9 --by scaner", "Did you mean 'scanner'"),
        ("--sensitivity 0.9 --by patient", "the most is 30"),
        ("--reference site.csv --threshold 0.5", "--prevalence 0.02, or --same-prevalence"),
        ("--reference site.csv --prevalence 0.1", "Give the --threshold"),
        ("--reference site.csv --threshold 50 --prevalence 0.1", "on the scale of its scores"),
        ("--reference site.csv --threshold 0.5 --sensitivity 0.9", "without the site's labels"),
    ],
)
def test_bad_options_are_one_message_and_write_nothing(site, cli, tmp_path, options, message):
    finished = cli("calibrate", "site.csv", "--out", "out", *options.split())
    assert (finished.status, message in finished.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_calibrated_model_names_its_parent_and_knows_its_cases(tiny_run, tmp_path):
    images, scores = toy.write_site(tmp_path / "new", 40, seed=5, gamma=1.5), tmp_path / "a.csv"
    before = medda.predict(tiny_run.root, images, out=scores, any_image=True)
    options = {"model": tiny_run.root, "sensitivity": 0.6, "probabilities": True}
    decision = medda.calibrate(scores, **options, out=tmp_path / "out").decision
    parent, card = (
        ModelCard.read(f / "model/model.json") for f in (tiny_run.root, tmp_path / "out")
    )
    assert card.parent_sha256 == decision.parent_sha256 == parent.weights_sha256
    assert (card.decision.rule, card.decision.wanted) == ("sensitivity", 0.6)

    after = medda.predict(tmp_path / "out", images, any_image=True)
    columns = card.labels.probability_columns
    expected = decision.recalibration.of_scores(before[columns].to_numpy())
    assert after[columns].to_numpy() == pytest.approx(expected, abs=1e-4)
    is_clear = abs(before.prob_PNEUMONIA - decision.threshold) > 1e-6
    assert ((after.prediction == "PNEUMONIA") == (before.prob_PNEUMONIA > decision.threshold))[
        is_clear
    ].all()

    moved = shutil.copytree(tmp_path / "out" / "model", tmp_path / "away")
    with pytest.raises(medda.InputError, match="For 40 of 40 cases: the model was calibrated"):
        medda.evaluate(moved, images.rename(tmp_path / "renamed"), out=tmp_path / "test")


def test_a_model_is_not_calibrated_on_its_training_images_or_anothers_scores(tiny_run, tmp_path):
    table = medda.predict(tiny_run.root, tiny_run.source, out=tmp_path / "a.csv", any_image=True)
    options = {"model": tiny_run.root, "sensitivity": 0.5}
    assert medda.calibrate(tmp_path / "a.csv", **options, out=tmp_path / "a").decision.patients == 6
    table.assign(prob_PNEUMONIA=table.prob_NORMAL).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(medda.InputError, match="does not hold this model's scores"):
        medda.calibrate(tmp_path / "b.csv", **options, out=tmp_path / "b")


def test_the_published_alignment_of_mammography_is_reproduced(real_data, tmp_path):
    folder = real_data / "scores" / "mammography"
    columns = {"label": "malignant", "score": "pred1", "patient": "id"}
    options = {"threshold": 0.1926, "prevalence": 0.0178, "columns": columns, "out": tmp_path}
    moved = medda.calibrate(folder / "B.csv", reference=folder / "A.csv", **options).decision
    site = pd.read_csv(folder / "B.csv")
    scores, called = site[["pred1"] * 2], site.pred1 >= moved.threshold
    found = summarise(site.malignant, scores, called, site.id, 1, resamples=1)
    assert found["balanced_accuracy"].value == pytest.approx(0.823, abs=0.002)
