import math
import re
from pathlib import Path

import pandas as pd

import medda
from medda.methods import METHODS
from medda.workflows.train import train
from tests import toy

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
OWN_METHOD, OWN_LOOP = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_custom_method_trains(sites, tmp_path, monkeypatch):
    def train_on_toys(recipe, overrides):
        return train(
            recipe, **sites._asdict(), overrides=toy.TINY | overrides, out=tmp_path / "run"
        )

    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))
    monkeypatch.setattr(medda, "train", train_on_toys)
    exec(OWN_METHOD, {})
    assert "loss_self_training" in pd.read_csv(tmp_path / "run" / "history.csv")
    assert "confidence: 0.9" in (tmp_path / "run" / "recipe.yaml").read_text()


def test_the_loss_works_in_a_plain_monai_loop():
    names = {}
    exec(OWN_LOOP, names)
    assert names["loss"].item() < math.log(2)


def test_every_method_is_on_the_page():
    assert [name for name in METHODS if f"`{name}`" not in PAGE] == []
