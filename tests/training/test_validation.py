import numpy as np
import pytest
import torch

from medda.errors import TrainingError
from medda.methods import METHODS
from medda.methods.base import Method
from medda.models.network import Outputs
from medda.training.validation import Diagnostics, assess, collapse
from tests.training.arrays import (
    assert_same_weights,
    feature_task,
    fit,
    fit_baseline,
    frozen_encoder,
    tiny_recipe,
)

SOUND = Diagnostics(
    feature_spread=8, logit_spread=3, minority_share=0.4, source_auc=0.95, source_samples=400
)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"feature_spread": 0.5}, "features died"),
        ({"source_auc": 0.7}, "fell from 0.95 to 0.70"),
        ({"logit_spread": 0.1}, "went constant"),
        ({"minority_share": 0}, "went constant"),
    ],
)
def test_each_kind_of_collapse_is_named(change, cause):
    assert cause in collapse(SOUND._replace(**change), [], SOUND)


def test_a_fall_within_the_noise_of_a_small_validation_set_is_no_collapse():
    assert collapse(SOUND._replace(source_auc=0.8, source_samples=20), [SOUND], None) is None


class Wrecker(Method):
    """Learns as source-only does until step `interval`, then wipes its bottleneck."""

    interval = 1

    def align(self, source, target, batch):
        return {}

    @torch.no_grad()
    def after_step(self, step):
        if step >= self.interval:
            self.network.head.bottleneck[0].weight.zero_()


class Diverger(Method):
    def align(self, source, target, batch):
        return {"odd": target.logits.sum() * (torch.nan if batch.step == 6 else 0)}


@pytest.fixture(autouse=True)
def faulty_methods(monkeypatch):
    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))
    METHODS.add("wrecker", Wrecker)
    METHODS.add("diverger", Diverger)


def two_classes(count, prevalence, seed):
    rng = np.random.default_rng(seed)
    labels = (np.arange(count) < prevalence * count).astype(int)
    return rng.normal(size=(count, frozen_encoder().width)) + 0.6 * labels[:, None], labels


def fit_both(folder, method, prevalence=0.5, **overrides):
    """With `match_classes` off, so that only a collapse can stop the method."""
    recipe = tiny_recipe(
        method, model__freeze="all", train__steps=40, train__match_classes=False, **overrides
    )
    sets = two_classes(200, 0.5, 1), two_classes(100, 0.5, 2), two_classes(300, prevalence, 3)
    task = feature_task(recipe, *sets)
    baseline = fit_baseline(task, recipe, folder)
    return baseline, fit(task, recipe, folder, baseline), task


def test_a_late_collapse_returns_to_the_last_sound_validation(tmp_path):
    _, result, task = fit_both(tmp_path, "wrecker", method__interval=30)
    assert result.notes == [
        "wrecker collapsed: the features died. The run returned to step 20 of 40."
    ]
    decided = result.model.decide(result.model.probabilities(task.data.target))
    assert np.mean(decided == two_classes(300, 0.5, 3)[1]) > 0.9


def test_an_early_collapse_returns_to_the_baseline(tmp_path):
    baseline, result, _ = fit_both(tmp_path, "wrecker")
    assert "the unadapted baseline" in result.notes[0]
    assert result.model.card.method == "source_only"
    assert_same_weights(result.model, baseline)


@pytest.mark.parametrize("method", ["dsan", "adabn", "tent"])
@pytest.mark.parametrize("prevalence", [0, 0.005])
def test_a_site_with_rare_disease_does_not_trip_it(method, prevalence, tmp_path):
    _, result, _ = fit_both(tmp_path, method, prevalence)
    assert result.notes == []


def test_a_source_free_collapse_returns_to_the_original(tmp_path):
    baseline, result, _ = fit_both(tmp_path, "shot", method__learning_rate=30, method__passes=2)
    assert "shot collapsed" in result.notes[0]
    assert_same_weights(result.model, baseline)


def test_a_non_finite_loss_stops_the_run_and_is_named(tmp_path):
    with pytest.raises(TrainingError, match="its odd loss was nan at step 7"):
        fit_both(tmp_path, "diverger")


def test_a_bias_that_calibration_removes_does_not_lower_the_scores():
    labels = np.arange(40) % 2
    logits = torch.eye(2)[labels] + torch.tensor([5.0, 0.0])
    outputs = Outputs(torch.rand(40, 4), logits)
    assert assess(outputs, outputs, labels).scores["source_validation"] == 1


def test_a_named_policy_keeps_the_validation_that_it_scores_highest(tmp_path):
    _, result, _ = fit_both(tmp_path, "dsan", train__selection="dev", train__checkups=4)
    best = max(result.history, key=lambda row: row["dev"])["step"]
    assert result.notes == [f"dsan: the dev score chose step {best} of 40."]
