from pathlib import Path

import numpy as np
import pytest

from medda.drift.predictions import observe
from medda.runs.card import ModelCard

SAVED = ModelCard.read(Path(__file__).parents[1] / "runs/format_1/model/model.json")
SOURCE = {"confusion": ((400, 100), (50, 450)), "validation_units": 1000}
CARD = SAVED.model_copy(update={"source": SAVED.source.model_copy(update=SOURCE)})


def called_ill(share, cases=400):
    return (np.arange(cases) < share * cases).astype(int)


def test_the_targets_predictions_stand_beside_the_sources():
    found = observe(CARD, called_ill(0.25), np.arange(400)).as_dict()["predicted"]["PNEUMONIA"]
    assert (found["source"], found["target"]["value"]) == (0.55, 0.25)


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    decisions, patients = called_ill(0.4, 60), np.arange(60)
    once = observe(CARD, decisions, patients).shares[1]
    often = observe(CARD, decisions.repeat(8), patients.repeat(8)).shares[1]
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.1)


@pytest.mark.parametrize(
    ("share", "is_possible"), [(0.05, False), (0.2, True), (0.9, True), (0.99, False)]
)
def test_only_predictions_that_no_prevalence_explains_are_warned_of(share, is_possible):
    warnings = observe(CARD, called_ill(share), np.arange(400)).warnings
    assert ["errs differently" in text for text in warnings] == [True] * 2 * (not is_possible)


def test_constant_predictions_are_named():
    outlook = observe(CARD, called_ill(0, 8), np.arange(8) // 2)
    assert outlook.warnings == ["Every case at the target is called 'NORMAL'."]
    assert outlook.shares[1].high > 0.4
