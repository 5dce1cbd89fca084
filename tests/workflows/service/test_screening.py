import json

import numpy as np
import pandas as pd
import pydicom
import pytest

import medda
from benchmarks.serve.studies import radiograph
from medda.runs.card import ModelCard
from tests import toy


@pytest.fixture
def export(chests, foreign, tmp_path):
    normal, ill = chests.values()
    files = {
        "1a": radiograph(normal, 1),
        "1b": radiograph(ill, 1, 1, Modality="DX", ViewPosition="AP", BodyPartExamined="THORAX"),
        "2a": radiograph(normal, 2),
        "2b": radiograph(ill, 2, 1, ViewPosition="LL"),
        "3": radiograph(ill, 3, BodyPartExamined="KNEE"),
        "4": radiograph(foreign, 4),
    }
    (folder := tmp_path / "export").mkdir()
    for name, content in files.items():
        (folder / f"{name}.dcm").write_bytes(content)
    return folder


def test_an_image_of_another_kind_gets_no_decision_and_a_study_one(tiny_run, export, cli, tmp_path):
    out, reports = tmp_path / "p.csv", tmp_path / "sr"
    finished = cli("predict", tiny_run.root, export, "--out", out, "--dicom-sr", reports)
    table = pd.read_csv(out, dtype=str, keep_default_na=False)

    assert (finished.status, "3 not for this model" in finished.out) == (0, True)
    assert table["applicable"].tolist() == ["true"] * 3 + ["false"] * 3
    assert table["prediction"].tolist() == ["NORMAL", "PNEUMONIA", "NORMAL", "", "", ""]
    assert set(table["prob_PNEUMONIA"][3:]) == {""}
    for reason, words in zip(table["reason"][3:], ("lateral", "leg", "look like"), strict=True):
        assert words in reason
    assert table["study_prediction"].tolist() == ["PNEUMONIA"] * 2 + ["NORMAL"] * 2 + [""] * 2
    assert sorted(pydicom.dcmread(path).PatientID for path in reports.iterdir()) == ["P1", "P2"]
    identity = table.loc[0, ["accession", "study_uid", "date", "view", "device", "software"]]
    assert identity.tolist() == ["A1", "2.25.1001", "2025-03-31 09:30:00", "PA", "Acme", "1.0"]

    again = medda.predict(tiny_run.root, out, any_image=True)
    assert again.columns.is_unique
    assert again["applicable"].all()
    assert again["prediction"].isin(toy.CLASSES).all()


def test_evaluate_keeps_refused_rows_and_names_nobody(tiny_run, export, tmp_path):
    (export / "l.csv").write_text("accession,label\nA1,pneumonia\nA2,normal\nA3,normal\n")
    medda.evaluate(tiny_run.root, export / "l.csv", out=tmp_path / "out", other_patients=True)
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert table["applicable"].tolist() == [True, True, True, False, False]
    assert '"not_applicable": 2' in (tmp_path / "out" / "metrics.json").read_text()
    for name in ("report.html", "metrics.json"):
        assert "2.25.1001" not in (tmp_path / "out" / name).read_text()


def test_an_adapted_model_and_its_baseline_still_refuse(tiny_run, export, tmp_path):
    overrides = {"report.resamples": 200}
    run = medda.adapt(
        tiny_run.root, tiny_run.target, method="adabn", out=tmp_path / "run", overrides=overrides
    )
    for model in (run.folder, run.baseline.model):
        assert medda.predict(model, export)["applicable"].tolist() == [True] * 3 + [False] * 3


def test_the_card_holds_aggregates_of_each_site(tiny_run):
    card = ModelCard.read(tiny_run.root / "model" / "model.json")
    predictions = pd.read_csv(tiny_run.root / "predictions.csv")
    percentiles = card.calibration.apply(np.array(card.known["target"].logit_percentiles))
    assert set(card.known) == {"source", "target"}
    assert card.known["target"].units == len(predictions)
    assert percentiles[:, 1].mean() == pytest.approx(predictions["prob_PNEUMONIA"].mean(), abs=0.02)
    assert len(json.dumps(card.model_dump()["known"])) < 20_000
