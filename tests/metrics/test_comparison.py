import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

from medda.metrics.comparison import compare_sensitivities, compare_with_baseline, holm
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, Scored, assess
from medda.reporting.clinical.verdict import judge
from tests.metrics.samples import binary, drawn


def compare(baseline, patients, **models):
    bootstrap = Bootstrap(patients, resamples=1000)
    assessed = {name: assess(scored, bootstrap) for name, scored in models.items()}
    return compare_with_baseline(assess(baseline, bootstrap), assessed, bootstrap)


def test_holm():
    p_values = [0.04, 0.001, 0.03, 0.6, 0.03]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_independent_cases_get_delong_and_mcnemar_with_holm_across_models():
    baseline, better, other = drawn(separation=1), drawn(separation=2, seed=1), drawn(seed=2)
    found = compare(baseline, np.arange(200), better=better, other=other)
    tests = [found["better"][name].test for name in HEADLINE]
    assert tests == ["DeLong", *["McNemar"] * 3, "paired bootstrap"]
    right = [scored.predictions == scored.labels for scored in (baseline, better)]
    table = np.histogram2d(*right, bins=2)[0]
    accuracy = found["better"]["accuracy"]
    assert accuracy.p == pytest.approx(reference_mcnemar(table).pvalue)
    assert accuracy.adjusted_p == pytest.approx(2 * accuracy.p)


def test_shared_resamples_detect_a_gain_that_separate_intervals_hide():
    baseline, model, patients = drawn(separation=1), drawn(separation=1.2), np.arange(200) // 2
    auc = compare(baseline, patients, model=model)["model"]["auc"]
    alone = assess(model, Bootstrap(patients, 200)).metrics["auc"]
    assert alone.low < alone.value - auc.value
    assert auc.test == "paired clustered bootstrap"
    assert 0 < auc.low < auc.value < auc.high
    assert auc.p < 0.01


@pytest.mark.parametrize("patients", [np.arange(200), np.arange(200) // 5, np.zeros(200)])
def test_identical_predictions_differ_by_exactly_nothing(patients):
    for found in compare(drawn(), patients, same=drawn())["same"].values():
        assert (found.value, found.low, found.high, found.p) == (0, 0, 0, 1)


def test_a_moved_threshold_leaves_the_auc_identical():
    baseline = drawn()
    found = compare(
        baseline, np.arange(200), moved=binary(baseline.labels, baseline.scores[:, 1] ** 2)
    )
    assert (found["moved"]["auc"].low, found["moved"]["auc"].high) == (0, 0)
    assert found["moved"]["sensitivity"].high < 0


def test_two_models_that_are_both_perfect_here_may_still_differ():
    truth, rng = np.arange(40) % 2, np.random.default_rng(0)
    first, second = (binary(truth, 0.6 * truth + 0.4 * rng.random(40)) for _ in range(2))
    for found in compare(first, np.arange(40), second=second)["second"].values():
        assert found.low < 0 == found.value < found.high


def three_classes(labels, called):
    return Scored(labels, np.eye(3)[called] * 0.7 + 0.1, called, None)


def test_one_patient_in_a_class_of_one_is_no_significant_harm():
    labels, cases = np.repeat([0, 1, 2], [100, 100, 1]), np.arange(201)
    baseline = three_classes(labels, np.where(cases % 10 == 1, (labels + 1) % 2, labels))
    model = three_classes(labels, np.where(cases % 10 == 0, (labels + 1) % 2, labels))
    found = compare(baseline, cases, model=model)["model"]
    assert found["balanced_accuracy"].value == pytest.approx(-1 / 3)
    for name in ("auc", "balanced_accuracy"):
        assert found[name].high > 0
        assert found[name].p > 0.05


def test_each_class_is_tested_and_corrected_for_their_number():
    labels, cases = np.repeat([0, 1, 2], 60), np.arange(180)
    called = [np.where(cases < 12, 1, labels), np.where(cases >= 168, 1, labels)]
    bootstrap = Bootstrap(cases, 200)
    before, after = (assess(three_classes(labels, each), bootstrap) for each in called)
    found = compare_sensitivities(before, after, bootstrap)
    assert [one.value for one in found.values()] == pytest.approx([0.2, 0, -0.2])
    assert (found[2].p, found[2].adjusted_p) == pytest.approx((2 / 2**12, 6 / 2**12))
    overall = compare_with_baseline(before, {"model": after}, bootstrap)["model"]
    assert judge(overall, found, "auc")[-2:] == ([2], [0])


def test_four_changed_patients_are_not_significant_however_many_there_are_in_all():
    truth, patients = np.repeat([1, 0], 200), np.arange(400) // 2
    worse = binary(truth, np.where(patients < 4, 0, truth))
    found = compare(binary(truth, truth), patients, worse=worse)["worse"]
    assert found["balanced_accuracy"].value == pytest.approx(-0.02)
    assert found["balanced_accuracy"].p == pytest.approx(2 / 2**4)


def test_a_handful_of_patients_cannot_give_a_significant_result():
    truth = np.array([0, 0, 1, 1])
    found = compare(binary(truth, 1 - truth), np.arange(4), model=binary(truth, truth))["model"]
    assert found["auc"].value == 1
    assert judge(found, {}, "auc").outcome == "inconclusive"
