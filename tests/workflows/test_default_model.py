"""The default's path, on a tiny transformer: tune, freeze, fit a linear head, adapt."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import medda
from benchmarks.sites import knowledge
from medda.models.model import load_model
from medda.recipe.loading import load_recipe
from medda.recipe.schema import DEFAULT_BACKBONE
from tests import toy
from tests.training.arrays import assert_same_weights

TUNED = {"model.backbone": "test_vit", "model.freeze": "after_tuning", "method.name": "auto"}


@pytest.fixture(scope="module")
def run(sites, tmp_path_factory):
    return toy.train_tiny(sites, tmp_path_factory.mktemp("default") / "run", TUNED)


@pytest.fixture(scope="module")
def manifests(sites, tmp_path_factory):
    """The target, with two images of each patient, and a half-filled worklist of it."""
    folder, paths = tmp_path_factory.mktemp("manifests"), sorted(sites.target.rglob("*.png"))
    labels = [path.parent.name for path in paths]
    target = pd.DataFrame({"path": paths, "label": labels, "patient": np.arange(32) // 2})
    target.to_csv(folder / "target.csv", index=False)
    worklist = target[["path", "label"]].iloc[[0, 2, 4, 16, 18, 20, 22]]
    worklist.assign(label=[*worklist["label"][:-1], ""]).to_csv(folder / "read.csv", index=False)
    worklist[:3].to_csv(folder / "normal.csv", index=False)
    return folder


def test_size_and_tuning_follow_the_backbone_unless_they_are_stated():
    def model(*overrides):
        settings = load_recipe("fundus", overrides).model
        return settings.backbone, settings.image_size, settings.freeze

    assert model() == (DEFAULT_BACKBONE, 196, "after_tuning")
    assert model("model.backbone=resnet50") == ("resnet50", 128, "none")
    assert model("model.backbone=resnet50", "model.image_size=196")[1] == 196


def test_only_the_top_is_tuned_and_on_the_source_alone(run, sites, tmp_path):
    other = toy.write_site(tmp_path / "other", 20, seed=9, gamma=0.5)
    elsewhere = toy.train_tiny(sites, tmp_path / "elsewhere", TUNED, target=other)
    untuned = toy.train_tiny(sites, tmp_path / "untuned", TUNED | {"model.freeze": "all"})
    ours, theirs, first = (load_model(one.folder).encoder for one in (run, elsewhere, untuned))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    blocks = zip(ours.backbone.blocks, first.backbone.blocks, strict=True)
    changed = [not torch.equal(a.mlp.fc1.weight, b.mlp.fc1.weight) for a, b in blocks]
    assert changed == sorted(changed)
    assert set(changed) == {False, True}


def test_it_resumes_exactly_and_no_target_label_reaches_it(run, sites, tmp_path, interrupt_at):
    (flat := tmp_path / "flat").mkdir()
    for image in sites.target.rglob("*.png"):
        shutil.copy(image, flat)
    with interrupt_at("backbone", 8):
        toy.train_tiny(sites, tmp_path / "run", TUNED, target=flat)
    toy.train_tiny(sites, tmp_path / "run", TUNED, target=flat, resume=True)
    assert_same_weights(load_model(tmp_path / "run"), load_model(run.folder))


def test_predict_repeats_the_run_and_adapt_needs_no_source_image(run, sites, tmp_path):
    adapted = medda.adapt(run.baseline.model, sites.target, out=tmp_path / "adapted")
    assert_same_weights(load_model(adapted.folder), load_model(run.folder))
    tables = (pd.read_csv(run.predictions), medda.predict(run.folder, sites.target))
    np.testing.assert_allclose(*(t.sort_values("path")["prob_NORMAL"] for t in tables), atol=1e-5)


def test_the_source_keeps_its_own_classifier(run, sites):
    ours = medda.predict(run.folder, sites.source, site="source")["prob_NORMAL"]
    assert ours.equals(medda.predict(run.baseline.model, sites.source)["prob_NORMAL"])
    assert not ours.equals(medda.predict(run.folder, sites.source)["prob_NORMAL"])


def test_patients_whose_labels_are_handed_over_are_never_scored(run, manifests, tmp_path, cli):
    target, out = manifests / "target.csv", tmp_path / "run"
    options = ("--labelled", manifests / "read.csv", "--prevalence", 0.4, "--out", out)
    assert cli("adapt", run.baseline.model, target, *options).status == 0
    scored = pd.read_csv(out / "predictions.csv")["patient"]
    assert set(range(16)) - set(scored) == {0, 1, 2, 8, 9, 10}
    assert "6 labelled target cases, which were not scored" in (out / "report.html").read_text()
    shutil.copytree(out / "model", tmp_path / "model")
    with pytest.raises(medda.InputError, match="is no test of this model"):
        medda.evaluate(tmp_path / "model", target, out=tmp_path / "evaluation")


@pytest.mark.parametrize(
    ("labelled", "message"), [("normal.csv", "another class"), ("target.csv", "none is left")]
)
def test_labels_that_cannot_serve_are_refused(labelled, message, run, manifests, tmp_path):
    with pytest.raises(medda.InputError, match=message):
        medda.adapt(
            run.folder, manifests / "target.csv", labelled=manifests / labelled, out=tmp_path / "a"
        )


def test_the_benchmark_keeps_up(run, tmp_path, monkeypatch):
    monkeypatch.setattr(knowledge, "COUNTS", (8,))
    monkeypatch.setattr(knowledge, "DRAWS", 1)
    folder = shutil.copytree(run.folder, tmp_path / "runs/task/auto/seed-0")
    knowledge.measure_knowledge(tmp_path)
    trials = pd.read_csv(folder / knowledge.FILE)
    assert {"stated", "8 labels", "ceiling"} < set(trials["trial"])


def test_in_bf16_the_scored_cases_still_get_float32(sites, tmp_path, monkeypatch):
    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path / "cache"))
    run = toy.train_tiny(sites, tmp_path / "run", TUNED | {"train.precision": "bf16"})
    assert len(list(tmp_path.glob("cache/features/*-bf16-*"))) == 1
    for table, images, site in (
        (run.predictions, sites.target, "target"),
        (run.source_predictions, sites.source, "source"),
    ):
        own = pd.read_csv(table).set_index("path")["prob_NORMAL"]
        again = medda.predict(run.folder, images, site=site).set_index("path")["prob_NORMAL"]
        np.testing.assert_allclose(own, again[own.index], atol=1e-5)
