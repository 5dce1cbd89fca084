"""Each of the survey's protocols trains, on small folders in its dataset's layout."""

import pytest

from medda.recipe.loading import load_recipe, shipped_recipes
from medda.workflows.experiment import Experiment
from tests import toy
from tests.training.arrays import fit

SHARED = [
    "backpack", "bike", "bottle", "calculator", "desk_lamp", "file_cabinet", "keyboard", "laptop",
    "monitor", "mouse",
]  # fmt: skip
OFFICE_NAMES = {"backpack": "back_pack", "laptop": "laptop_computer"}
MADE_UP_ROOTS = {
    "office31": "office31",
    "office31_ssrt": "office31",
    "modern_office31": "office31",
    "office_home": "OfficeHome",
    "office_home_labelled_target": "OfficeHome",
    "cross_dataset": ".",
    "gaussian_noise": "OfficeHome/Art",
}
REAL_ROOTS = {"chest_xray": "kermany/chest_xray", "brain_plus_skin": "."}


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    root = tmp_path_factory.mktemp("survey")
    classes = [OFFICE_NAMES.get(name, name) for name in SHARED]
    for seed, domain in enumerate(["amazon", "dslr", "synthetic", "webcam"]):
        toy.write_site(root / "office31" / domain / "images", 50, seed, classes=classes)
    for seed, domain in enumerate(["Art", "Clipart", "Product", "Real World"], start=4):
        count = 160 if domain == "Art" else 50
        toy.write_site(root / "OfficeHome" / domain, count, seed, classes=[*map(str.title, SHARED)])
    return root


def classes_after_two_steps(name, root, folder):
    backbone = "test_vit" if "ssrt" in name else "test_resnet"
    settings = toy.TINY | {"train.steps": 2, "train.checkups": 1, "model.backbone": backbone}
    recipe = load_recipe(f"survey/{name}", settings | {"data.root": root, "train.guard": False})
    result = fit(Experiment.prepare(recipe), recipe, folder)
    assert result.history[-1]["step"] == 2
    return len(result.model.card.classes)


def test_every_survey_recipe_is_covered():
    shipped = {name for name in shipped_recipes() if name.startswith("survey/")}
    assert shipped == {f"survey/{name}.yaml" for name in MADE_UP_ROOTS | REAL_ROOTS}


@pytest.mark.parametrize("name", list(MADE_UP_ROOTS))
def test_on_made_up_folders(name, made_up, tmp_path):
    assert classes_after_two_steps(name, made_up / MADE_UP_ROOTS[name], tmp_path) == 10


@pytest.mark.parametrize(("name", "classes"), [("chest_xray", 2), ("brain_plus_skin", 11)])
def test_on_real_images(name, classes, real_data, tmp_path):
    assert classes_after_two_steps(name, real_data / REAL_ROOTS[name], tmp_path) == classes
