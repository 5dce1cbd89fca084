"""A run folder of each released format must open, whole, for good. Never regenerate these."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import medda
from medda.recipe.loading import load_recipe
from medda.runs.versioned import FORMAT_VERSION

HERE = Path(__file__).parent

pytestmark = pytest.mark.parametrize(
    "saved", [HERE / f"format_{version}" for version in range(1, FORMAT_VERSION + 1)], ids=str
)


@pytest.mark.parametrize("model", [".", "baseline"])
def test_its_models_predict_what_they_did(saved, model):
    before = pd.read_csv(saved / model / "predictions.csv")
    now = medda.predict(saved / model, [saved / path for path in before["path"]])
    np.testing.assert_allclose(now["prob_PNEUMONIA"], before["prob_PNEUMONIA"], atol=1e-3)
    assert now["prediction"].tolist() == before["prediction"].tolist()


def test_its_report_gives_the_figures_that_it_did(saved, tmp_path):
    before = json.loads((saved / "metrics.json").read_text(encoding="utf-8"))
    now = medda.report(saved, out=tmp_path / "report", formats="json").results
    for model in ("metrics", "baseline", "adabn"):
        for metric in ("auc", "sensitivity", "specificity"):
            assert now[model][metric]["value"] == pytest.approx(before[model][metric]["value"])


def test_its_recipe_loads(saved):
    assert load_recipe(saved / "recipe.yaml").method.name == "dsan"
