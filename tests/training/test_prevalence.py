"""Another prevalence at the target does no harm, whichever way a model is adapted."""

from dataclasses import replace

import numpy as np
import pytest

from medda.models.inputs import Inputs
from tests.methods.test_auto import site
from tests.training.arrays import (
    ArrayPixels,
    as_baseline,
    assert_same_weights,
    feature_task,
    fit,
    fit_baseline,
    image_task,
    squares,
    tiny_recipe,
    with_data,
)

FROZEN = {"model__freeze": "all", "train__steps": 40, "train__batch_size": 32, "train__checkups": 1}


def prepared(folder, method, target, at_source=0.5, **overrides):
    recipe = tiny_recipe(method, **FROZEN | overrides)
    task = feature_task(recipe, site(400, at_source, 1), site(300, at_source, 2), target)
    return task, recipe, fit_baseline(task, recipe, folder)


def as_format_1(model):
    source = model.card.source.model_copy(update={"class_activations": ()})
    return replace(model, card=model.card.model_copy(update={"source": source}))


def balanced_accuracy(model, task, labels):
    decided = model.decide(model.probabilities(task.data.target))
    return np.mean([np.mean(decided[labels == label] == label) for label in (0, 1)])


@pytest.mark.parametrize("method", ["dsan", "bnm", "linear_coral", "adabn", "shot"])
@pytest.mark.parametrize("prevalence", [0.05, 0.9])
def test_a_named_method_returns_to_the_baseline_and_says_so(method, prevalence, tmp_path):
    task, recipe, baseline = prepared(tmp_path, method, site(400, prevalence, 3))
    result = fit(task, recipe, tmp_path, baseline)
    assert_same_weights(result.model, baseline)
    assert result.notes[0].startswith(f"{method} was not applied, because prevalence alone")


@pytest.mark.parametrize(
    "raw", [{"method__published": True}, {"train__guard": False}, {"train__match_classes": False}]
)
def test_the_raw_method_is_there_for_research(raw, tmp_path):
    task, recipe, baseline = prepared(tmp_path, "dsan", site(400, 0.05, 3), **raw)
    result = fit(task, recipe, tmp_path, baseline)
    assert (result.model.card.method, result.notes) == ("dsan", [])


@pytest.mark.parametrize("method", ["dsan", "auto"])
def test_matching_holds_where_the_disease_is_rare_at_both_sites(method, tmp_path):
    target = site(600, 0.06, 3, scanner=1)
    task, recipe, baseline = prepared(tmp_path, method, target, at_source=0.06)
    result = fit(task, recipe, tmp_path, baseline)
    assert balanced_accuracy(result.model, task, target[1]) > 0.95


@pytest.mark.parametrize("saved_as", [lambda model: model, as_format_1], ids=["now", "format 1"])
@pytest.mark.parametrize("prevalence", [0, 0.05, 0.25, 1])
def test_without_the_source_auto_leaves_another_prevalence_alone(prevalence, saved_as, tmp_path):
    task, recipe, baseline = prepared(tmp_path, "auto", site(400, prevalence, 3))
    result = fit(with_data(task, source=None), recipe, tmp_path, saved_as(baseline))
    assert result.choice.reason.startswith("Not adapted")
    assert_same_weights(result.model, baseline)


def test_without_the_source_auto_mends_a_scanner_that_hides_a_class(tmp_path):
    target = site(400, 0.5, 3, scanner=1.5)
    task, recipe, baseline = prepared(tmp_path, "auto", target)
    result = fit(with_data(task, source=None), recipe, tmp_path, baseline)
    assert balanced_accuracy(baseline, task, target[1]) < 0.6
    assert balanced_accuracy(result.model, task, target[1]) > 0.95


@pytest.mark.parametrize(
    ("backbone", "saved_as"),
    [("test_resnet", replace), ("test_resnet", as_format_1), ("test_vit", replace)],
    ids=["batch norm", "format 1", "no batch norm"],
)
def test_in_images_prevalence_is_told_from_a_scanner(backbone, saved_as, tmp_path):
    recipe = tiny_recipe("source_only", model__backbone=backbone, train__steps=40)
    task = image_task(recipe)
    baseline = saved_as(fit(task, recipe, tmp_path).model)

    def explained(images):
        site = with_data(task, target=Inputs(ArrayPixels(images), task.hardware.device))
        return as_baseline(site, baseline).evidence.explained_by_prevalence

    pixels, labels = squares(80, seed=4)
    assert explained(pixels.array[(labels == 0) | (np.arange(80) < 8)]) > 0.6
    assert explained(squares(80, 4, 0.3)[0].array) < 0.3


def test_without_batch_norm_or_source_another_mix_of_decisions_is_a_danger(tmp_path):
    recipe = tiny_recipe("source_only", model__backbone="test_vit", train__steps=40)
    task = image_task(recipe)
    baseline, (pixels, labels) = fit(task, recipe, tmp_path).model, squares(80, seed=4)

    def danger(images):
        target = Inputs(ArrayPixels(images), task.hardware.device)
        return as_baseline(with_data(task, target=target, source=None), baseline).evidence.danger

    assert danger(pixels.array) is None
    assert "cannot tell whether prevalence" in danger(pixels.array[labels == 0])
