import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

from medda.metrics import resampling
from medda.metrics.calibration import calibration_curve
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, Extras, Scored, assess, summarise
from tests.metrics.samples import binary, drawn


def select(scored, cases):
    parts = scored.labels, scored.scores, scored.predictions
    return Scored(*(part[cases] for part in parts), scored.positive)


def metrics_of(scored, patients=None, resamples=200, **extras):
    patients = np.arange(len(scored.labels)) if patients is None else patients
    return assess(scored, Bootstrap(patients, resamples), Extras(**extras)).metrics


def by_scikit_learn(scored, weights=None):
    truth, called, scores = scored.against_rest(1)
    weighted = {"sample_weight": weights}
    false_rate, true_rate, _ = sk.roc_curve(truth, scores, drop_intermediate=False, **weighted)
    ratios = sk.class_likelihood_ratios(truth, called, **weighted)
    return {
        "auc": sk.roc_auc_score(truth, scores, **weighted),
        "average_precision": sk.average_precision_score(truth, scores, **weighted),
        "sensitivity": sk.recall_score(truth, called, **weighted),
        "specificity": sk.recall_score(~truth, ~called, **weighted),
        "ppv": sk.precision_score(truth, called, **weighted),
        "npv": sk.precision_score(~truth, ~called, **weighted),
        "accuracy": sk.accuracy_score(truth, called, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, called, **weighted),
        "f1": sk.f1_score(truth, called, **weighted),
        "mcc": sk.matthews_corrcoef(truth, called, **weighted),
        "brier": sk.brier_score_loss(truth, scores, **weighted),
        "positive_likelihood_ratio": ratios[0],
        "negative_likelihood_ratio": ratios[1],
        "sensitivity_at_specificity": true_rate[false_rate <= 0.1 + 1e-9].max(),
        "specificity_at_sensitivity": 1 - false_rate[true_rate >= 0.9 - 1e-9].min(),
    }


def test_the_sample_and_its_resamples_agree_with_scikit_learn():
    scored, patients = drawn(), np.arange(200) // 3
    bootstrap = Bootstrap(patients, resamples=2)
    replicates = assess(scored, bootstrap, Extras()).replicates
    (draws,) = bootstrap.replicate(lambda weights: {"weights": weights})
    assert (draws["weights"][:, 0] == 1).all()
    assert (draws["weights"].sum(axis=0) == bootstrap.patients).all()
    for column, weights in enumerate(draws["weights"][patients].T):
        expected = by_scikit_learn(scored, weights)
        assert {name: replicates[name][column] for name in expected} == pytest.approx(expected)


def test_drawing_in_many_blocks_changes_nothing(monkeypatch):
    whole = metrics_of(drawn(), np.arange(200) // 2)["auc"]
    monkeypatch.setattr(resampling, "WEIGHTS_PER_BLOCK", 10_000)
    monkeypatch.setattr(resampling, "MOST_WEIGHTS_KEPT", 0)
    assert metrics_of(drawn(), np.arange(200) // 2)["auc"] == whole


def test_calibration_agrees_with_a_cluster_robust_regression():
    scored, patients = drawn(600), np.arange(600) // 3
    logits = logit(scored.scores[:, 1])
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": patients}}
    family = sm.families.Binomial()
    fits = {
        "calibration_slope": sm.GLM(scored.labels, sm.add_constant(logits), family),
        "calibration_intercept": sm.GLM(scored.labels, np.ones(600), family, offset=logits),
    }
    metrics = metrics_of(scored, patients, resamples=4000)
    for name, model in fits.items():
        fit, found = model.fit(**robust), metrics[name]
        assert found.value == pytest.approx(fit.params[-1], abs=1e-6)
        assert (found.low, found.high) == pytest.approx(fit.conf_int()[-1], abs=0.02)


def test_predictive_values_at_the_sample_prevalence_are_the_observed_ones():
    metrics = metrics_of(drawn(), prevalence=0.5)
    assert metrics["ppv_at_prevalence"].value == pytest.approx(metrics["ppv"].value)
    assert metrics["npv_at_prevalence"].value == pytest.approx(metrics["npv"].value)
    assert metrics_of(drawn(), prevalence=0.01)["ppv_at_prevalence"].value < 0.05


def test_copies_of_an_image_do_not_narrow_the_interval():
    once, copies = drawn(100), np.arange(100).repeat(4)
    single, clustered = metrics_of(once), metrics_of(select(once, copies), copies, resamples=2000)
    assert [single[name].method for name in HEADLINE] == ["DeLong", *["Wilson"] * 3, "bootstrap"]
    assert {clustered[name].method for name in HEADLINE} == {"clustered bootstrap"}
    widths = [found["auc"].high - found["auc"].low for found in (single, clustered)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_the_order_of_the_rows_does_not_matter():
    scored, patients = drawn(), np.arange(200) // 2
    order = np.random.default_rng(0).permutation(200)
    assert (
        metrics_of(select(scored, order), patients[order])["auc"]
        == metrics_of(scored, patients)["auc"]
    )


def test_a_perfect_score_is_bounded_by_the_number_of_patients():
    truth = np.repeat([1] * 10 + [0] * 30, 3)
    metrics = metrics_of(binary(truth, 0.1 + 0.8 * truth), np.arange(40).repeat(3), prevalence=0.01)
    for name, patients in {"auc": 10, "sensitivity": 10, "specificity": 30, "accuracy": 40}.items():
        assert metrics[name].low == pytest.approx(0.025 ** (1 / patients))
        assert (metrics[name].value, metrics[name].high, metrics[name].method) == (
            1,
            1,
            "exact bound",
        )
    assert metrics["ppv_at_prevalence"].low == pytest.approx(0.0569, abs=1e-3)
    assert metrics["negative_likelihood_ratio"].high == pytest.approx(0.349, abs=1e-3)
    assert metrics["positive_likelihood_ratio"].method == "not estimable: no false positives"
    assert metrics["calibration_slope"].value is None


def test_with_one_class_the_rest_is_still_estimated():
    metrics = metrics_of(binary([0] * 5, [0.1, 0.2, 0.3, 0.4, 0.9]))
    assert metrics["specificity"].value == 0.8
    for name in ("auc", "sensitivity", "balanced_accuracy", "calibration_slope"):
        assert (metrics[name].value, metrics[name].method) == (
            None,
            "not estimable: a class has no cases",
        )


def test_a_single_positive_patient_gives_no_auc_interval():
    metrics = metrics_of(
        binary([1, 1, 0, 0, 0, 0], [0.9, 0.3, 0.1, 0.4, 0.2, 0.6]), [0, 0, 1, 2, 3, 4]
    )
    assert (metrics["auc"].value, metrics["auc"].low) == (0.75, None)


@pytest.mark.parametrize("images", [1, 3])
def test_a_class_of_one_patient_leaves_the_mean_over_classes_unsure(images):
    labels = np.repeat([0, 1, 2], [200, 200, 1])
    scores = softmax(4 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(401, 3)), axis=1)
    copies = np.arange(401).repeat(images)
    metrics = metrics_of(
        select(Scored(labels, scores, scores.argmax(axis=1), None), copies), copies
    )
    for name in ("auc", "sensitivity", "balanced_accuracy", "f1", "average_precision"):
        assert metrics[name].value > 0.8
        assert metrics[name].low < 0.75
    assert metrics["accuracy"].low > 0.95


def test_three_positives_that_are_all_found_prove_little():
    truth = np.arange(203) < 3
    scores = np.where(truth, 0.8, np.linspace(0, 0.82, 203))
    metrics = metrics_of(binary(truth, scores, threshold=0.7))
    down = [metrics[name].value - metrics[name].low for name in ("sensitivity", "specificity")]
    balanced = metrics["balanced_accuracy"]
    assert balanced.value - balanced.low == pytest.approx(np.hypot(*down) / 2, abs=0.01)
    assert metrics["auc"].low < 0.7 < 0.97 < metrics["auc"].value
    assert metrics["f1"].method == "no interval: it rests on under 10 patients"


def test_one_error_among_patients_with_several_images_gets_wilsons_interval():
    truth, patients = np.repeat([1, 0], 60), np.arange(120) // 3
    found = metrics_of(binary(truth, np.where(patients == 0, 0, truth)), patients)["sensitivity"]
    assert (found.low, found.high) == pytest.approx(proportion_confint(19, 20, method="wilson"))


def test_scores_outside_0_to_1_are_ranked_but_not_calibrated():
    scored = drawn()
    metrics = metrics_of(binary(scored.labels, logit(scored.scores[:, 1]), threshold=0))
    assert metrics["auc"] == metrics_of(scored)["auc"]
    assert metrics["brier"].method == "not estimable: the scores are not probabilities"


def test_many_classes_are_averaged_over_those_present():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 1, 3], 300, p=[0.6, 0.39, 0.01])
    scores = softmax(2 * np.eye(4)[labels] + rng.normal(size=(300, 4)), axis=1)
    called, present = scores.argmax(axis=1), [0, 1, 3]
    found = assess(Scored(labels, scores, called, None), Bootstrap(np.arange(300), 200), Extras())
    expected = {
        "auc": np.mean([sk.roc_auc_score(labels == k, scores[:, k]) for k in present]),
        "average_precision": np.mean(
            [sk.average_precision_score(labels == k, scores[:, k]) for k in present]
        ),
        "balanced_accuracy": sk.recall_score(labels, called, labels=present, average="macro"),
        "f1": sk.f1_score(labels, called, labels=present, average="macro"),
        "accuracy": sk.accuracy_score(labels, called),
        "mcc": sk.matthews_corrcoef(labels, called),
    }
    assert {name: found.metrics[name].value for name in expected} == pytest.approx(expected)
    assert all(
        found.metrics[name].low < value < found.metrics[name].high
        for name, value in expected.items()
    )
    assert list(found.per_class) == present


def test_no_cases_give_no_estimates():
    assert {found.value for found in summarise([], np.empty((0, 2)), [], [], 1).values()} == {None}


def test_calibration_curve():
    truth = np.r_[np.arange(50) < 10, np.ones(50, dtype=bool)]
    curve = calibration_curve(Bootstrap(np.arange(100), 200), truth, np.repeat([0.3, 0.9], 50))
    assert curve.predicted == pytest.approx([0.3, 0.9])
    assert curve.observed == pytest.approx([0.2, 1])
    assert curve.low[1] == pytest.approx(0.025 ** (1 / 50))


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from([0, 0.2, 0.5, 1]), st.integers(0, 5)),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_any_small_sample_gives_wide_finite_intervals_or_says_why_not(rows, is_binary):
    labels, scores, patients = np.array(rows).T
    scored = binary(labels > 0, scores)
    if not is_binary:
        three = np.column_stack([scores, (1 - scores) / 3, (1 - scores) * 2 / 3])
        scored = Scored(labels.astype(int), three, three.argmax(axis=1), None)
    for found in metrics_of(scored, patients, prevalence=0.2).values():
        assert all(x is None or np.isfinite(x) for x in (found.value, found.low, found.high))
        if found.low is None:
            assert found.method.startswith(("not estimable: ", "no interval: "))
        else:
            assert found.high is None or found.low < found.high
