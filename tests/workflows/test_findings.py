"""Several findings for each image, through every command that serves them."""

import json
import shutil

import highdicom
import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from monai import bundle
from PIL import Image
from torch import nn

import medda
from medda import InputError
from medda.imaging.discovery import ref_for
from medda.models.model import load_model
from medda.workflows.serve.answers import Answerer
from tests import toy
from tests.reporting.test_dicom_sr import write_image
from tests.training.arrays import assert_same_weights

FINDINGS = ["Edema", "Effusion", "Mass"]
COLUMNS = [f"prob_{name}" for name in FINDINGS]
TUNED = toy.TINY | {"model.backbone": "test_vit", "model.freeze": "after_tuning"}


def write_site(folder, count, seed, shares, gamma=1.0):
    """Each finding is a pattern of its own in one corner. One patient has a hernia."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir()
    stripes = np.indices((16, 16)) // 4 % 2
    for number in range(count):
        image, has = rng.uniform(0.1, 0.3, (32, 32)), rng.random(3) < shares
        image[:16, :16] += 0.6 * has[0]
        image[16:, 16:] += 0.6 * has[1] * stripes[0]
        image[:16, 16:] += 0.6 * has[2] * stripes[1]
        Image.fromarray((255 * image**gamma).astype(np.uint8)).save(folder / f"{number}.png")
        names = [*np.compress(has, FINDINGS), *["Hernia"] * (number == 0)]
        label, patient = "|".join(names) or "No Finding", f"{folder.name}{number // 2}"
        rows.append((folder / f"{number}.png", label, patient))
    path = folder.with_suffix(".csv")
    pd.DataFrame(rows, columns=["path", "label", "patient"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def chests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    return toy.Sites(
        write_site(folder / "a", 120, seed=1, shares=[0.4, 0.3, 0.25]),
        write_site(folder / "b", 80, seed=2, shares=[0.4, 0.4, 0.06], gamma=1.3),
    )


def train(sites, out, overrides=None):
    return medda.train(**sites._asdict(), overrides=TUNED | (overrides or {}), out=out)


@pytest.fixture(scope="module")
def run(chests, tmp_path_factory):
    return train(chests, tmp_path_factory.mktemp("findings") / "run")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("medda.workflows.report.write_run_report", lambda *_: None)


def in_columns(manifest, out):
    table = pd.read_csv(manifest)
    table.join(table.pop("label").str.get_dummies()[FINDINGS]).to_csv(out, index=False)
    return out


def test_a_run_tells_each_finding_and_names_those_that_are_too_rare(run):
    table, results = pd.read_csv(run.predictions), run.report.results
    assert list(table.filter(like="prob_")) == COLUMNS
    assert any("does not tell Hernia" in note for note in results["notes"])
    assert results["too_rare"] == ["Mass"]
    aucs = [results["findings"][name]["metrics"]["auc"]["value"] for name in FINDINGS[:2]]
    assert results["metrics"]["auc"]["value"] == pytest.approx(np.mean(aucs))
    assert min(aucs) > 0.9
    for name, threshold in load_model(run.folder).card.thresholds.items():
        assert table["prediction"].str.contains(name).equals(table[f"prob_{name}"] >= threshold)


def test_a_findings_statistics_are_those_of_the_binary_report(run, tmp_path):
    for name, path in {"model": run.predictions, "base": run.baseline.predictions}.items():
        table = pd.read_csv(path)
        cells = {role: table[role].str.contains("Edema") * 1 for role in ("label", "prediction")}
        binary = table[["path", "patient"]].assign(score=table["prob_Edema"], **cells)
        binary.to_csv(tmp_path / f"{name}.csv", index=False)
    options = {"resamples": 200, "formats": "json"}
    alone = medda.report(
        tmp_path / "model.csv", baseline=tmp_path / "base.csv", out=tmp_path / "a", **options
    )
    chosen = medda.report(run.folder, finding="edema", out=tmp_path / "b", **options)
    own = run.report.results["findings"]["Edema"]
    assert own == chosen.results | {"corrected": own["corrected"]}
    assert (own["metrics"], own["baseline"]) == (
        alone.results["metrics"],
        alone.results["baseline"],
    )
    assert own["corrected"]["p"]["auc"] >= alone.results["differences"]["metrics"]["auc"]["p"]


@pytest.mark.usefixtures("no_report")
def test_columns_give_the_same_model_and_no_target_label_reaches_it(run, chests, tmp_path):
    pd.read_csv(chests.target).drop(columns="label").to_csv(tmp_path / "b.csv", index=False)
    source = pd.read_csv(chests.source)
    source.join(source.pop("label").str.get_dummies()).to_csv(tmp_path / "a.csv", index=False)
    sites = toy.Sites(tmp_path / "a.csv", tmp_path / "b.csv")
    named = {"data.findings": [*FINDINGS, "Hernia"]}
    other = train(sites, tmp_path / "run", named)
    assert_same_weights(load_model(other.folder), load_model(run.folder))


@pytest.mark.usefixtures("no_report")
def test_predict_repeats_the_run_and_adapt_needs_no_source(run, chests, tmp_path):
    adapted = medda.adapt(run.baseline.model, chests.target, out=tmp_path / "adapted")
    assert_same_weights(load_model(adapted.folder), load_model(run.folder))
    images = in_columns(chests.target, tmp_path / "b.csv")
    ours, theirs = (
        table.sort_values("path")
        for table in (medda.predict(run, images), pd.read_csv(run.predictions))
    )
    np.testing.assert_allclose(ours[COLUMNS], theirs[COLUMNS], atol=1e-5)
    assert list(ours["label"][1:]) == list(theirs["label"][1:])  # The first has a hernia.


@pytest.mark.usefixtures("no_report")
def test_auto_leaves_alone_a_finding_that_the_model_cannot_tell(run, chests, tmp_path):
    folder = shutil.copytree(run.baseline.model, tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    card["findings"][2]["source"]["test_metrics"]["auc"] = 0.52
    (folder / "model.json").write_text(json.dumps(card))
    adapted = medda.adapt(folder, chests.target, out=tmp_path / "run")
    before, after = (pd.read_csv(one.predictions)[COLUMNS] for one in (adapted.baseline, adapted))
    assert list(np.isclose(before, after, atol=1e-5).all(axis=0)) == [False, False, True]
    assert "Mass was not, because the model has nothing to transfer" in adapted.record.read_text()


@pytest.mark.usefixtures("no_report")
def test_a_stated_prevalence_and_a_few_labels_reach_only_their_finding(run, chests, tmp_path):
    few = pd.read_csv(chests.target)[:20]
    few.assign(Effusion=few.pop("label").str.contains("Effusion") * 1).to_csv(tmp_path / "few.csv")
    options = {
        "labelled": tmp_path / "few.csv",
        "overrides": {"decision.prevalence": {"mass": 0.05}},
    }
    adapted = medda.adapt(run.baseline.model, chests.target, out=tmp_path / "run", **options)
    edema, effusion, mass = load_model(adapted.folder).card.findings
    assert edema == load_model(run.folder).card.findings[0]
    assert "20 labelled cases" in effusion.decision.origin
    assert (mass.calibration.prevalence, mass.decision.origin) == ((0.95, 0.05), None)


def test_what_cannot_serve_findings_refuses(run, chests, tmp_path):
    attempts = [
        lambda out: train(chests, out, {"method.name": "jan"}),
        lambda out: medda.stress(run, chests.target, out=out),
        lambda out: medda.report(run, out=out, gradcam=True),
        lambda out: medda.report(run, out=out, prevalence=0.1),
        lambda out: medda.calibrate(run, out=out, sensitivity=0.5, by="patient"),
    ]
    for attempt in attempts:
        with pytest.raises(InputError, match="cannot serve several findings"):
            attempt(tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_goals_are_judged_for_each_finding(run, chests, tmp_path):
    goals = ["auc=0.8", "sensitivity:effusion=0.999"]
    report = medda.evaluate(run, chests.target, goals=goals, formats="json", out=tmp_path / "out")
    verdicts = {name: one["verdict"] for name, one in report.results["acceptance"].items()}
    assert verdicts["auc:Edema"] == "met"
    assert verdicts["sensitivity:Effusion"] != "met"
    assert verdicts["auc"] == verdicts["auc:Mass"] == "undecided"
    with pytest.raises(InputError, match="Effusion"):
        medda.report(run, goals=["auc:Efusion=0.6"], out=tmp_path / "typo")


def test_calibration_moves_the_thresholds_that_the_labels_can_set(run, tmp_path):
    site = medda.calibrate(run, model=run, sensitivity=0.7, out=tmp_path / "site")
    before, after = (load_model(one.folder).card.thresholds for one in (run, site))
    assert list(site.decision.refusals) == ["Mass"]
    assert (
        after == before | {k: one.threshold for k, one in site.decision.findings.items()} != before
    )
    with pytest.raises(InputError, match="used for calibration"):
        medda.report(run.predictions, decision=site.folder, out=tmp_path / "spent")


def test_a_worklist_is_labelled_for_every_finding(run, tmp_path):
    table = pd.read_csv(run.predictions)
    table.assign(label="").to_csv(tmp_path / "scores.csv", index=False)
    out = tmp_path / "worklist.csv"
    medda.sample(tmp_path / "scores.csv", n=30, purpose="testing", finding="Edema", out=out)
    worklist = pd.read_csv(out)
    worklist["label"] = worklist["path"].map(table.set_index("path")["label"])
    worklist.to_csv(out, index=False)
    results = medda.report(out, resamples=200, formats="json", out=tmp_path / "report").results
    assert [(one["weighted"], one["units"]) for one in results["findings"].values()] == [
        (True, 30)
    ] * 3


def test_the_monitor_names_the_finding_that_drifts(run, tmp_path):
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.beta(1, 4, (600, 3)), columns=COLUMNS) for _ in range(2)]
    tables[0].loc[300:, "prob_Mass"] **= 0.4
    scores, usual = (table.assign(prediction="No Finding") for table in tables)
    page = medda.monitor(scores, reference=usual, formats="json", out=tmp_path / "a")
    assert {(one["finding"], one["row"] > 300) for one in page.results["alarms"]} == {
        ("Mass", True)
    }
    own = medda.monitor(run.predictions, reference=run.model, formats="json", out=tmp_path / "b")
    assert own.results["alarms"] == []


def test_a_studys_result_has_each_finding_from_its_strongest_image(run, chests, tmp_path):
    (folder := tmp_path / "study").mkdir()
    table = pd.read_csv(run.predictions)
    for name in FINDINGS[:2]:
        path = table["path"][(table["label"] == name) & (table["prediction"] == name)].iloc[0]
        image = pydicom.dcmread(write_image(folder / f"{name}.dcm", Modality="DX").files[0])
        image.set_pixel_data(np.array(Image.open(path)), "MONOCHROME2", 8)
        image.WindowCenter, image.WindowWidth, image.PatientID = 128, 256, "1"
        image.save_as(folder / f"{name}.dcm")
    scored = medda.predict(run, folder, dicom_sr=tmp_path / "sr", any_image=True)
    assert list(scored["study_prediction"]) == ["Edema|Effusion"] * 2
    [report] = map(highdicom.sr.srread, (tmp_path / "sr").iterdir())
    [group] = report.content.get_image_measurement_groups()
    assert (group.finding_type.meaning, len(group.source_images)) == ("Edema|Effusion", 2)
    values = [one.value for one in group.get_measurements()]
    model = load_model(run.folder)
    assert values == pytest.approx([*scored[COLUMNS].max(), *model.card.thresholds.values()])
    answer = Answerer(model, any_image=True).answer([ref_for(path) for path in folder.iterdir()])
    assert answer.objects["capture.dcm"].ImageComments.startswith("Edema\nEffusion\nProbability")


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_a_bundle_predicts_as_the_model_does(run, chests, tmp_path):
    root, images = medda.export(run, "bundle", tmp_path / "b").path, tmp_path / "few.csv"
    pd.read_csv(chests.target)[:4].to_csv(images, index=False)
    config = str(root / "configs/inference.json")
    bundle.run(config_file=config, bundle_root=str(root), dataset_dir=str(images), device="cpu")
    theirs = pd.read_csv(root / "eval/predictions.csv")
    np.testing.assert_allclose(theirs[COLUMNS], medda.predict(run, images)[COLUMNS], atol=1e-5)


def small_network():
    return nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 3))


def test_an_imported_network_keeps_all_its_findings_and_exports_them(chests, tmp_path):
    torch.manual_seed(0)
    network, table = small_network().eval(), pd.read_csv(chests.target)[:6]
    images = np.stack([Image.open(path).convert("RGB") for path in table["path"]]) / 255
    with torch.no_grad():
        table[COLUMNS] = network(torch.tensor(images).float().permute(0, 3, 1, 2)).sigmoid()
    model = medda.import_model(
        network,
        architecture=f"{__name__}:small_network",
        findings=FINDINGS,
        check=table,
        out=tmp_path / "model",
        **{"image_size": 32, "mean": 0, "std": 1},
    )
    assert model.card.imported.largest_difference < 1e-4
    assert model.card.thresholds == dict.fromkeys(FINDINGS, 0.5)
    with medda.trust.trusting(f"{__name__}:small_network"):
        exported = medda.export(model, "state_dict", tmp_path / "own.pt")
    torch.testing.assert_close(torch.load(exported.path), network.state_dict())
