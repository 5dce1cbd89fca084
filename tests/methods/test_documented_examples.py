import math
import re
from pathlib import Path

import pandas as pd

import medda
from medda.methods import METHODS
from medda.workflows.train import train
from tests import toy

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "methods.md").read_text(encoding="utf-8")
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
[OWN_LOOP] = EXAMPLE.findall(PAGE)
[OWN_METHOD] = EXAMPLE.findall((DOCS / "contributing.md").read_text(encoding="utf-8"))


def test_the_custom_method_trains(sites, tmp_path, monkeypatch):
    def train_on_toys(recipe, overrides):
        return train(
            recipe, **sites._asdict(), overrides=toy.TINY | overrides, out=tmp_path / "run"
        )

    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))
    monkeypatch.setattr(medda, "train", train_on_toys)
    assert len(OWN_METHOD.splitlines()) <= 30
    exec(OWN_METHOD, {})
    assert "loss_self_training" in pd.read_csv(tmp_path / "run" / "history.csv")
    assert "confidence: 0.9" in (tmp_path / "run" / "recipe.yaml").read_text()


def test_the_loss_works_in_a_plain_monai_loop():
    names = {}
    exec(OWN_LOOP, names)
    assert names["loss"].item() < math.log(2)


def test_every_method_is_on_the_page():
    assert [name for name in METHODS if f"`{name}`" not in PAGE] == []
