import pytest

from medda.errors import InputError
from medda.methods import METHODS
from medda.recipe.loading import load_recipe, recipe_text
from medda.training.plan import check_recipe, make_plan
from tests.training.arrays import new_encoder, tiny_recipe


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_resolved_recipe_gives_the_same_plan_and_baseline(method, published, tmp_path):
    plan = make_plan(tiny_recipe(method, method__published=published), 1000, 100)
    (tmp_path / "recipe.yaml").write_text(recipe_text(plan.recipe))
    assert make_plan(load_recipe(tmp_path / "recipe.yaml"), 1000, 100) == plan
    baseline = make_plan(plan.baseline_recipe(), 1000, 100)
    assert (baseline.steps, baseline.batch_size) == (plan.recipe.train.steps, plan.batch_size)


@pytest.mark.parametrize(("images", "steps"), [(100, 200), (4000, 500), (10**6, 2000)])
def test_default_steps_are_two_passes_within_limits(images, steps):
    assert make_plan(load_recipe("pneumonia_dsan"), images, 100).steps == steps


def test_published_settings_are_the_reference_codes():
    plan = make_plan(tiny_recipe("dsan", method__published=True), 100, 100)
    assert (plan.optimisation.rate, plan.optimisation.decay) == (0.01, 3e-4)
    assert plan.recipe.method.unit_length is False


@pytest.mark.parametrize(
    ("method", "overrides", "processes", "reason"),
    [
        ("ssrt", {"model__backbone": "test_resnet"}, 1, "timm ViT"),
        ("ssrt", {"model__freeze": "all"}, 1, "timm ViT"),
        ("tca", {"model__freeze": "none"}, 1, "model.freeze=all"),
        ("tca", {"method__dimensions": 5000}, 1, "cannot keep more"),
        ("tent", {"model__backbone": "test_vit"}, 1, "has none"),
        ("dann", {"method__temperature": 2}, 1, "no option method.temperature"),
        ("dsan", {"model__head": "projection"}, 1, "cannot use the projection head"),
        ("dsan", {"model__freeze": "all", "train__corruptions": ["blur"]}, 1, "cached features"),
        ("coral", {"train__batch_size": 6}, 4, "multiple of 4"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(method, overrides, processes, reason):
    recipe = tiny_recipe(method, **overrides)
    with pytest.raises(InputError, match=reason):
        check_recipe(recipe, new_encoder(recipe), processes)
