"""A method's options, the defaults that it fills in, and the recipes that it refuses."""

import pytest

from medda.errors import InputError
from medda.methods import METHODS, baseline_recipe, create_method
from medda.methods.base import Method
from medda.methods.discrepancy import DSAN
from medda.recipe.loading import load_recipe, recipe_text
from medda.recipe.schema import MethodSettings
from tests.training.arrays import complete, new_encoder, tiny_recipe


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_complete_recipe_stays_as_it_is_and_so_does_its_baseline(method, published, tmp_path):
    recipe = complete(tiny_recipe(method, method__published=published, train__steps=None), 4000)
    (tmp_path / "recipe.yaml").write_text(recipe_text(recipe))
    assert complete(load_recipe(tmp_path / "recipe.yaml")) == recipe
    baseline = complete(baseline_recipe(recipe)).train
    assert (baseline.steps, baseline.batch_size) == (recipe.train.steps, recipe.train.batch_size)


@pytest.mark.parametrize(
    ("method", "stated", "rate"),
    [("ssrt", None, 0.002), ("bnm", None, 0.001), ("dsan", 0.005, 0.005), ("wdgrl", None, 0.01)],
)
def test_a_published_methods_baseline_shares_its_rate_unless_that_is_adams(method, stated, rate):
    recipe = complete(tiny_recipe(method, method__published=True, train__learning_rate=stated))
    baseline = complete(baseline_recipe(recipe))
    assert (baseline.train.learning_rate, baseline.model.head) == (rate, recipe.model.head)


@pytest.mark.parametrize(("images", "steps"), [(100, 200), (4000, 500), (10**6, 2000)])
def test_default_steps_are_two_passes_within_limits(images, steps):
    whole = load_recipe("pneumonia_dsan", ["model.backbone=resnet18"])
    assert complete(whole, images).train.steps == steps
    assert complete(load_recipe("pneumonia_dsan"), images).train.tuning_steps == max(steps, 250)


def test_published_settings_are_the_reference_codes():
    recipe = complete(tiny_recipe("dsan", method__published=True))
    _, optimisation = create_method(recipe.method).schedule(recipe.train, None)
    assert (optimisation.rate, optimisation.decay) == (0.01, 3e-4)
    assert recipe.method.options["unit_length"] is False


class WithMargin(Method):
    margin = 1
    rounds: int = 2
    mode = "soft"
    floor = None
    _private = 3


class Gentle(DSAN):
    weight = 0.1


def test_a_users_method_has_options_of_its_own():
    method = WithMargin(MethodSettings(name="own", margin="0,25", rounds="3", mode=None))
    assert method.settings.options == {"margin": 0.25, "rounds": 3, "mode": "soft"}
    assert (method.margin, method.floor) == (0.25, None)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (WithMargin, {"margn": "1"}, "Unknown key 'margn'. Did you mean 'margin'"),
        (WithMargin, {"publshed": "true"}, "Did you mean 'published'"),
        (WithMargin, {"weight": "1"}, "Unknown key 'weight'"),
        (WithMargin, {"rounds": "1.5"}, "method.rounds: Input should be a valid integer"),
        (WithMargin, {"margin": "1,500"}, "thousands or decimals"),
        (WithMargin, {"margin": "0", "5": None}, "A comma ends a value"),
        (WithMargin, {"margin": "nan"}, "finite number"),
        (Gentle, {"weight": "-1"}, "method.weight: Input should be greater than or equal to 0"),
    ],
)
def test_a_wrong_option_is_refused_by_name(kind, options, message):
    with pytest.raises(InputError, match=message):
        kind(MethodSettings(name="own", **options))


@pytest.mark.parametrize(
    ("method", "overrides", "processes", "reason"),
    [
        ("ssrt", {"model__backbone": "test_resnet"}, 1, "timm ViT"),
        ("ssrt", {"model__freeze": "all"}, 1, "timm ViT"),
        ("tca", {"model__freeze": "none"}, 1, "model.freeze=all"),
        ("self_supervised", {"model__freeze": "all"}, 1, "none or early"),
        ("tca", {"method__dimensions": 5000}, 1, "cannot keep more"),
        ("adabn", {"model__backbone": "test_vit"}, 1, "has none"),
        ("dann", {"method__temperature": 2}, 1, "dann: method: Unknown key 'temperature'"),
        ("dsan", {"model__head": "projection"}, 1, "cannot use the projection head"),
        ("dsan", {"model__freeze": "all", "train__corruptions": ["blur"]}, 1, "cached features"),
        ("coral", {"train__batch_size": 6}, 4, "multiple of 4"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(method, overrides, processes, reason):
    recipe = tiny_recipe(method, **overrides)
    with pytest.raises(InputError, match=reason):
        create_method(recipe.method).check(recipe, new_encoder(recipe), processes)
