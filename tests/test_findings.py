"""The label space of several findings, and how their labels are read."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from medda import InputError
from medda.data.cohort import Cohort
from medda.findings import Findings
from medda.metrics.findings import mean_over_findings
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import Scored, assess
from medda.recipe.data import DataSettings
from medda.reporting.clinical.finding_tables import FindingsTable
from medda.reporting.clinical.prediction_table import PredictionTable

CHEST = Findings(("Mass", "Nodule", "Pleural_Thickening"))


@given(arrays(np.int64, (5, 3), elements=st.integers(-1, 1)))
def test_a_cell_holds_any_label(labels):
    np.testing.assert_array_equal(CHEST.encode(CHEST.decode(labels)), labels)


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ("nodule | MASS", [1, 1, 0]),
        ("Mass, pleural thickening", [1, 0, 1]),
        ("['Mass', 'Nodule']", [1, 1, 0]),
        ("Mass;Nodule?", [1, -1, 0]),
        ("Hernia", [0, 0, 0]),
        ("No Finding", [0, 0, 0]),
        ("NA", [-1, -1, -1]),
    ],
)
def test_lists_are_read_as_people_write_them(cell, label):
    assert CHEST.encode([cell]).tolist() == [label]


def test_a_sign_is_part_of_a_name():
    assert Findings(("ER+", "PR+")).encode(["ER-|pr+?"]).tolist() == [[0, -1]]


def test_a_table_of_classes_is_not_taken_for_findings(tmp_path):
    table = pd.DataFrame({"prob_Edema": [0.2, 0.7], "prob_Mass": [0.8, 0.3], "Edema": [0, 1]})
    table["patient"] = ["a", "b"]
    for scale, expected in ((1, False), (0.5, True)):
        table.assign(prob_Mass=scale * table["prob_Mass"]).to_csv(tmp_path / "a.csv", index=False)
        assert bool(FindingsTable.of(PredictionTable(tmp_path / "a.csv", {}))) is expected


def test_the_loss_is_cross_entropy_on_the_known_labels_alone():
    logits = torch.tensor([[2.0, -1.0, 5.0]], requires_grad=True)
    (loss := CHEST.loss(logits, torch.tensor([[1, 0, -1]]))).backward()
    bce = torch.nn.functional.binary_cross_entropy_with_logits
    torch.testing.assert_close(loss, bce(logits[0, :2], torch.tensor([1.0, 0.0]), reduction="sum"))
    assert logits.grad[0, 2] == 0


def cohort_of(tmp_path, *tables, domain=None, **settings):
    sources = []
    for number, table in enumerate(map(pd.DataFrame, tables)):
        table["path"] = [f"{number}_{row}.png" for row in table.index]
        for name in table["path"]:
            (tmp_path / name).touch()
        table.to_csv(tmp_path / f"{number}.csv", index=False)
        sources.append({"path": tmp_path / f"{number}.csv", **(domain or {})})
    cohort = Cohort(DataSettings(source=sources, **settings))
    return cohort.labels.classes, cohort.labels_of(cohort.rows).tolist()


def test_uncertain_and_blank_cells_are_masked_unless_the_recipe_says_otherwise(tmp_path):
    table, named = {"Edema": ["1", "-1", "0.0"], "Mass": ["", "yes", "0"]}, ["edema", "mass"]
    assert cohort_of(tmp_path, table, findings=named)[1] == [[1, -1], [-1, 1], [0, 0]]
    policies = {"uncertain": "positive", "blank": "negative"}
    assert cohort_of(tmp_path, table, domain=policies, findings=named)[1] == [
        [1, 0],
        [1, 1],
        [0, 0],
    ]


def test_sites_may_label_different_findings_under_different_names(tmp_path):
    listing, coding = {"label": ["Fluid|Mass", "No Finding"]}, {"Fluid": [1, 0], "Edema": [0, 1]}
    settings = {"findings": ["Edema", "Effusion", "Mass"], "rename": {"fluid": "Effusion"}}
    _, labels = cohort_of(tmp_path, listing, coding, **settings)
    assert labels == [[-1, 1, 1], [-1, 0, 0], [0, 1, -1], [1, 0, -1]]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ({"label": ["Effusion|Mass"]}, {"findings": ["Efusion"]}, "Effusion"),
        ({"Edema": [1], "Mass": [0]}, {"findings": "all"}, "name those in data.findings"),
        ({"Edema": [1], "Mass": [2]}, {"findings": ["Edema", "Mass"]}, "row 2: '2' in column"),
        ({"label": ["0", "1"]}, {"findings": ["Edema", "Mass"]}, "none of the findings"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(table, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        cohort_of(tmp_path, table, **settings)


def test_a_mean_over_findings_resamples_the_same_patients_for_each():
    rng = np.random.default_rng(0)
    truth, patients = rng.integers(2, size=80), np.arange(80) // 2
    scores = np.column_stack([np.zeros(80), truth + rng.normal(size=80)])
    whole = Scored(truth, scores, (scores[:, 1] > 0.5) * 1, 1)
    own = assess(whole, Bootstrap(patients, 200)).replicates["auc"]
    twice, _ = mean_over_findings([(whole, patients)] * 2, 200)
    np.testing.assert_allclose(twice["auc"], own)
    half = Scored(truth[40:], scores[40:], whole.predictions[40:], 1)
    mixed, _ = mean_over_findings([(whole, patients), (half, patients[40:])], 200)
    alone = assess(half, Bootstrap(patients[40:], 1)).metrics["auc"].value
    assert mixed["auc"][0] == pytest.approx((own[0] + alone) / 2)
