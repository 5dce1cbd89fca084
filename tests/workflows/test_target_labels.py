"""Nothing that is saved in a model may depend on the target's labels."""

import shutil

import numpy as np
import pandas as pd
import pytest

from medda.methods import METHODS
from medda.workflows.experiment import Experiment
from tests import toy
from tests.training.arrays import assert_same_weights, fit, tiny_recipe


@pytest.fixture(scope="module")
def relabelled(sites, tmp_path_factory):
    """The same target images with shuffled labels and with none, as folders and as manifests."""
    root, images = tmp_path_factory.mktemp("relabelled"), sorted(sites.target.rglob("*.png"))
    labels = np.random.default_rng(0).permutation([image.parent.name for image in images])
    for image, label in zip(images, labels, strict=True):
        for folder in (root / "moved" / label, root / "flat"):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(image, folder)
    table = pd.DataFrame({"path": images, "label": labels}).sort_values("label")
    table.to_csv(root / "shuffled.csv", index=False)
    table[["path"]].to_csv(root / "deleted.csv", index=False)
    return root


@pytest.mark.parametrize("target", ["moved", "flat", "shuffled.csv", "deleted.csv"])
def test_a_run_saves_the_same_bytes(target, relabelled, sites, tiny_run, tmp_path):
    run = toy.train_tiny(sites, tmp_path / "run", {"train.steps": 40}, target=relabelled / target)
    for model in ("model", "baseline/model"):
        for name in ("weights.safetensors", "model.json"):
            saved = [(root / model / name).read_bytes() for root in (run.folder, tiny_run.root)]
            assert saved[0] == saved[1]


@pytest.mark.parametrize("method", METHODS)
def test_no_method_can_tell(method, relabelled, sites, tmp_path):
    quick = {"method__passes": 1} if hasattr(METHODS.load(method), "passes") else {}
    recipe = tiny_recipe(method, train__steps=2, train__checkups=1, train__guard=False, **quick)
    models = []
    for target in (sites.target, relabelled / "moved"):
        data = recipe.data.with_paths(source=sites.source, target=target)
        task = Experiment.prepare(recipe.model_copy(update={"data": data}))
        models.append(fit(task, recipe, tmp_path / target.name).model)
    assert_same_weights(*models)
    assert models[0].card == models[1].card
