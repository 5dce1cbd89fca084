import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import medda
from medda.data.study import Study
from medda.errors import InputError
from medda.runs.card import ModelCard
from medda.workflows import evaluate as workflow
from tests import toy

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"


def listed(folder, path, patients):
    """A manifest that codes the finding, as CheXpert's does."""
    images = sorted(folder.rglob("*.png"), key=lambda image: image.name)
    codes = [int(image.parent.name == "PNEUMONIA") for image in images]
    names = [f"{patients}{number}" for number in range(len(images))]
    pd.DataFrame({"path": images, "patient": names, "Edema": codes}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def edema(sites, tmp_path_factory):
    """A run whose patients are named, and whose labels came from a finding."""
    home = tmp_path_factory.mktemp("edema")
    domains = {
        f"data.{role}": {
            "path": str(listed(folder, home / f"{role}.csv", role)),
            "finding": "Edema",
        }
        for role, folder in sites._asdict().items()
    }
    settings = toy.TINY | domains | {"model.freeze": "all", "data.rename": {"no edema": "normal"}}
    return medda.train("pneumonia_dsan", overrides=settings, out=home / "run").folder


def as_format_1(run, place):
    shutil.copytree(run, place, ignore=shutil.ignore_patterns("seen_images.json"))
    card = json.loads((place / "model/model.json").read_text())
    del card["labelling"], card["weights_sha256"]
    (place / "model/model.json").write_text(json.dumps(card | {"format_version": 1}))
    return place


def refusal(model, data, tmp_path, **options):
    with pytest.raises(InputError, match="is no test of this model") as refused:
        medda.evaluate(model, data, out=tmp_path / "out", **options)
    assert not list(tmp_path.glob("*out*"))
    return str(refused.value)


@pytest.mark.parametrize("model", [".", "model", "baseline", "baseline/model", "away", "format 1"])
def test_renamed_copies_of_the_training_images_are_refused(model, tiny_run, tmp_path):
    place = tiny_run.root / model
    if model == "away":
        place = shutil.copytree(tiny_run.root / "model", tmp_path / "model")
    elif model == "format 1":
        place = as_format_1(tiny_run.root, tmp_path / "run")
    copies = shutil.copytree(tiny_run.source, tmp_path / "copies")
    for image in list(copies.rglob("*.png")):
        image.rename(image.with_stem(image.stem[::-1]))
    assert "For 68 of 80 cases: the model was trained" in refusal(place, copies, tmp_path)


def test_so_are_copies_in_another_format(tiny_run, tmp_path):
    for image in tiny_run.source.rglob("*.png"):
        (tmp_path / "jpeg" / image.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(image).save(
            tmp_path / "jpeg" / image.parent.name / f"{image.stem}.jpg", quality=95
        )
    assert "68 of 80" in refusal(tiny_run.root, tmp_path / "jpeg", tmp_path)


def test_a_run_of_format_1_knows_files_that_have_moved_by_their_names(tiny_run, tmp_path):
    assert "of the same name" in refusal(FORMAT_1, tiny_run.source, tmp_path)


def test_and_tells_them_from_its_targets_files_of_the_same_names(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    (run / "cases.csv").write_text((run / "cases.csv").read_text().replace("/source_", "/target_"))
    moved = (run / "images").rename(tmp_path / "moved")
    assert medda.evaluate(run, moved / "target", out=tmp_path / "out").results["transductive"]


def test_without_them_the_source_gives_its_test_split(edema, tmp_path, cli):
    source, out = edema.parent / "source.csv", tmp_path / "out"
    finished = cli("evaluate", edema, source, "--out", out, "--exclude-seen", "--device", "cpu")
    assert finished.status == 0
    ours, runs = pd.read_csv(out / "predictions.csv"), pd.read_csv(edema / "source_predictions.csv")
    assert dict(ours[["path", "label"]].to_numpy()) == dict(runs[["path", "label"]].to_numpy())
    assert pd.read_csv(out / "cases.csv")["excluded"].notna().sum() == 68
    assert "Excluded 68 of 80 cases" in (out / "report.html").read_text()
    assert not json.loads((out / "run.json").read_text())["transductive"]


def test_new_images_of_the_same_patients_are_refused(edema, tmp_path):
    later = listed(toy.write_site(tmp_path / "later", 8, seed=9), tmp_path / "later.csv", "SOURCE")
    later.write_text(later.read_text().replace("patient", "who", 1))
    assert "--other-patients" in refusal(edema, later, tmp_path, columns={"patient": "who"})
    medda.evaluate(edema, later, out=tmp_path / "out", columns=["patient=who"], other_patients=True)
    assert len(pd.read_csv(tmp_path / "out" / "predictions.csv")) == 8


def test_a_run_of_format_1_reads_its_target_by_its_recipes_finding(edema, tmp_path):
    run = as_format_1(edema, tmp_path / "run")
    results = medda.evaluate(run, edema.parent / "target.csv", out=tmp_path / "out").results
    assert results["transductive"]
    assert (
        results["metrics"]["auc"]
        == json.loads((run / "metrics.json").read_text())["metrics"]["auc"]
    )


def test_an_interrupted_evaluation_leaves_nothing(tiny_run, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(workflow, "write_run_report", stop)
    with pytest.raises(KeyboardInterrupt):
        medda.evaluate(tiny_run.root, tiny_run.target, out=tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_new_site_is_read_by_the_models_labelling_and_scored_without_its_past(edema, tmp_path):
    run = as_format_1(edema, tmp_path / "run")
    card = ModelCard.read(run / "model/model.json")
    source, unlabelled = edema.parent / "source.csv", tmp_path / "unlabelled.csv"
    pd.read_csv(source)[["path"]].rename(columns={"path": "x"}).to_csv(unlabelled, index=False)

    site = Study.for_model(run / "model", card, source)
    held_out = pd.read_csv(edema / "source_predictions.csv")[["path", "label"]]
    assert dict(site.evaluated.cases.table[["path", "label"]].to_numpy()) == dict(
        held_out.to_numpy()
    )
    assert site.target.case_count == 80
    assert site.case_flow["split"].value_counts().to_dict() == {"": 68, "adaptation": 12}
    assert site.labelling.findings == {"finding": "Edema"}
    assert (
        len(Study.for_model(run / "model", card, unlabelled, columns=["path=x"]).evaluated.cases)
        == 80
    )
