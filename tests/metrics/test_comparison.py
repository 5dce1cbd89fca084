import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

from medda.metrics.comparison import Difference, compare_with_baseline, holm
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, assess
from medda.metrics.verdict import judge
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


def test_identical_models_do_not_differ_but_the_interval_has_width():
    for difference in compare(drawn(), np.arange(200), same=drawn())["same"].values():
        assert (difference.value, difference.p) == (0, 1)
        assert difference.low < 0 < difference.high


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
    assert judge(found, "auc").outcome == "inconclusive"


@pytest.mark.parametrize(
    ("changes", "primary", "expected"),
    [
        ({"auc": (0.1, 0.01)}, "auc", ("helped", "auc")),
        ({"auc": (0.1, 0.06)}, "auc", ("inconclusive", "auc")),
        ({"balanced_accuracy": (0.1, 0.01)}, "auc", ("inconclusive", "auc")),
        (
            {"auc": (0.1, 0.01), "balanced_accuracy": (-0.1, 0.01)},
            "auc",
            ("harmed", "balanced_accuracy"),
        ),
        ({"sensitivity": (0.1, 0.01), "auc": (-0.1, 0.01)}, "sensitivity", ("harmed", "auc")),
        ({"sensitivity": (-0.1, 0.01)}, "sensitivity", ("harmed", "sensitivity")),
        ({"auc": (0.1, 0.01), "specificity": (-0.1, 0.01)}, "auc", ("helped", "auc")),
    ],
)
def test_verdict(changes, primary, expected):
    differences = {
        name: Difference(value, None, None, "", p=p / 2, adjusted_p=p)
        for name, (value, p) in (dict.fromkeys(HEADLINE, (0, 1)) | changes).items()
    }
    assert judge(differences, primary) == expected
