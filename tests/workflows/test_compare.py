import json
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import yaml

import medda
from medda.errors import InputError, TrainingError
from medda.files import working_in
from medda.methods.adversarial import DANN
from medda.models.model import Model, load_model
from medda.training import loop
from medda.workflows.compare import jobs, page
from tests import toy

QUICK = toy.TINY | {"model.freeze": "all"}


def compare(sites, out, methods="dsan", overrides=QUICK, **options):
    paths = {"source": sites.source, "target": sites.target}
    return medda.compare(
        "pneumonia_dsan", methods=methods, overrides=overrides, out=out, **paths | options
    )


@pytest.fixture
def trained(monkeypatch):
    """The method and seed of each training that runs."""
    names, run = [], loop.Loop.run

    def noting(trainer, *arguments):
        names.append((trainer.recipe.method.name, trainer.recipe.seed))
        return run(trainer, *arguments)

    monkeypatch.setattr(loop.Loop, "run", noting)
    return names


def test_a_failed_run_is_recorded_and_a_restart_does_only_what_is_left(sites, tmp_path, trained):
    def fail(*_):
        raise TrainingError("=it broke")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DANN, "align", fail)
        first = compare(sites, tmp_path / "out", "dann,dsan", seeds=2)
    assert first.runs["error"].notna().tolist() == [False, True, False] * 2
    assert trained == [(name, seed) for seed in (0, 1) for name in ("source_only", "dann", "dsan")]
    assert ",=it" not in (tmp_path / "out" / "runs.csv").read_text()
    trained.clear()
    second = compare(sites, tmp_path / "out", "dann,dsan", seeds=2)
    assert trained == [("dann", 0), ("dann", 1)]
    assert second.runs["error"].isna().all()

    summary = pd.read_csv(tmp_path / "out" / "summary.csv").set_index("method")
    aucs = second.runs.pivot(index="seed", columns="method", values="auc")
    paired = aucs["dann"] - aucs["source_only"]
    assert summary.loc["dann", "auc_change"] == pytest.approx(paired.mean())
    assert summary.loc["dann", "auc_change_sd"] == pytest.approx(paired.std())
    assert {"curves_1", "tsne_1", "tsne_3"} <= set(second.report.figures)
    for name in ("report.html", "report.md", "tables.tex"):
        assert "Verdicts by run. dann: " in (tmp_path / "out" / name).read_text()
    tables = {table.name: table.rows for table in second.report.tables}
    assert tables["cases"][0][1:3] == [32, 32]
    assert "baselines" not in tables
    auc = tables["intervals"][1][1]
    assert auc.low <= auc.value == pytest.approx(aucs["dann"].mean())
    assert (tmp_path / "out" / "report.pdf").is_file()
    with pytest.raises(InputError, match=r"other settings, images or labels: train\.steps"):
        compare(sites, tmp_path / "out", overrides=QUICK | {"train.steps": 5})


def test_a_baseline_that_is_not_the_source_only_run_is_shown():
    rows = [("source_only", 0.8, np.nan), ("dann", 0.9, 0.1), ("bnm", 0.7, 0.05)]
    runs = pd.DataFrame(
        {"task": "a", "method": method, "seed": seed, "verdict": None, "error": None}
        | dict.fromkeys(page.HEADLINE, value + seed / 50)
        | dict.fromkeys(page.CHANGES, change)
        for seed in (0, 1)
        for method, value, change in rows
    )
    [own] = page._own_baselines(runs).to_dict("records")
    assert (own["method"], own["seeds"], own["auc"]) == ("bnm", 2, pytest.approx(0.66))


def test_corrected_labels_or_a_second_writer_stop_it_before_anything_changes(tmp_path, trained):
    sites, out = toy.write_sites(tmp_path), tmp_path / "out"
    compare(sites, out, "", seeds=2)
    with working_in(out), pytest.raises(InputError, match="Another command"):
        compare(sites, out)
    table, image = (out / "runs.csv").read_bytes(), next(sites.target.glob("NORMAL/*"))
    image.rename(sites.target / "PNEUMONIA" / image.name)
    trained.clear()
    with pytest.raises(InputError, match="the label of 1 scored cases has changed"):
        compare(sites, out)
    shutil.rmtree(out / "runs/pneumonia_dsan/source_only/seed-0")
    with pytest.raises(InputError, match="seed-1 no longer hold"):
        compare(sites, out)
    assert (trained, (out / "runs.csv").read_bytes()) == ([], table)


def test_a_comparison_of_format_1_goes_on_alike_after_a_move(tmp_path, trained):
    as_then = QUICK | {"preprocessing.binning": False}
    compare(toy.write_sites(tmp_path / "old"), tmp_path / "old" / "out", "", as_then)
    for path in [*tmp_path.rglob("run.json"), *tmp_path.rglob("comparison.json")]:
        document = json.loads(path.read_text()) | {"format_version": 1}
        if "train" in document:
            del document["train"]["augment"]  # As if that key were newer.
            del document["model"]["pooling"], document["preprocessing"]["binning"]
            document["train"]["cuda_graphs"] = False
            document["method"] |= {"weight": None, "minutes": None}
        path.write_text(json.dumps(document))
    for path in tmp_path.rglob("recipe.yaml"):
        path.write_text(re.sub(r"  (pooling|binning): \w+\n", "", path.read_text()))
    home = (tmp_path / "old").rename(tmp_path / "new")
    trained.clear()
    comparison = compare(toy.Sites(home / "source", home / "target"), home / "out")
    assert trained == [("dsan", 0)]
    assert comparison.runs["error"].isna().all()
    recipe = yaml.safe_load((home / "out/runs/pneumonia_dsan/dsan/seed-0/recipe.yaml").read_text())
    assert recipe["train"]["match_classes"] is False
    assert "An earlier release of medda made 1 of these 2" in (home / "out/report.md").read_text()


def test_a_baseline_that_saw_another_image_size_is_not_adopted(sites, tmp_path, monkeypatch):
    compare(sites, tmp_path / "out", "")

    def as_released(*arguments, **options):
        model = load_model(*arguments, **options)
        model.network.encoder.side = 30
        return model

    monkeypatch.setattr(jobs, "load_model", as_released)
    with pytest.raises(InputError, match="sees images at 30 pixels"):
        compare(sites, tmp_path / "out")


def test_the_oracle_figure_changes_no_model(sites, tmp_path):
    runs = compare(sites, tmp_path / "out", oracle=True).runs.set_index("method")
    folder = tmp_path / "out/runs/pneumonia_dsan/dsan/seed-0"
    alone = toy.train_tiny(sites, tmp_path / "alone", QUICK).folder
    for name in ("model/weights.safetensors", "baseline/predictions.csv"):
        assert (folder / name).read_bytes() == (alone / name).read_bytes()
    labels = pd.read_csv(folder / "predictions.csv")["label"]
    tables = [*(folder / "checkup_predictions").iterdir(), folder / "predictions.csv"]
    assert len(tables) == 3
    best = max((pd.read_csv(table)["prediction"] == labels).mean() for table in tables)
    assert runs.loc["dsan", "oracle_accuracy"] == best
    assert "Oracle" in (tmp_path / "out" / "report.md").read_text()


def test_a_checkup_of_diverged_weights_gives_the_oracle_nothing(sites, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "case_logits", lambda _, inputs: np.full((len(inputs), 2), np.nan))
    runs = compare(sites, tmp_path, "", oracle=True).runs
    assert runs["error"].isna().all()
    assert not list(tmp_path.rglob("step-*.csv"))


def test_the_shared_baseline_is_scored_once(sites, tmp_path, monkeypatch):
    scored, remember = Counter(), Model.remember

    def noting(model, inputs, samples, logits):
        scored[model.card.method] += len(samples)
        remember(model, inputs, samples, logits)

    monkeypatch.setattr(Model, "remember", noting)
    compare(sites, tmp_path / "out", "dsan,coral")
    # The source's 12 test images and the target's 32. The baseline sees those with either site's
    # statistics, and once more for the activations that all methods' checks share.
    assert scored == {"source_only": 12 + 3 * 32, "dsan": 12 + 32, "coral": 12 + 32}


def test_all_pairs_of_a_recipes_domains(sites, tmp_path):
    recipe = tmp_path / "two.yaml"
    recipe.write_text(
        yaml.safe_dump({"data": {"domains": {"a": str(sites.source), "b": str(sites.target)}}})
    )
    medda.compare(recipe, methods="adabn", overrides=QUICK, all_pairs=True, out=tmp_path / "out")
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").query("method == 'adabn'")
    assert summary["task"].tolist() == ["a to b", "b to a", "Mean of tasks"]
    assert summary["auc"].iloc[2] == pytest.approx(summary["auc"].iloc[:2].mean())


def test_a_method_that_cannot_work_is_refused_before_any_run(sites, tmp_path):
    with pytest.raises(InputError, match="ssrt perturbs"):
        compare(sites, tmp_path / "out", "dsan,ssrt")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("elsewhere", [{"jobs": 2}, {"slurm": {"cluster": "local"}}], ids=str)
def test_other_processes_give_the_same_results_and_restart_alike(
    elsewhere, sites, tmp_path, trained
):
    there = compare(sites, tmp_path / "there", **elsewhere).runs
    restarted = compare(sites, tmp_path / "there").runs
    assert trained == []
    pd.testing.assert_frame_equal(there, restarted)
    compare(sites, tmp_path / "here")
    cards = [
        json.loads(
            (tmp_path / out / "runs/pneumonia_dsan/dsan/seed-0/model/model.json").read_text()
        )
        for out in ("here", "there")
    ]
    assert cards[0]["decision"]["threshold"] == pytest.approx(
        cards[1]["decision"]["threshold"], abs=1e-3
    )


def test_slurms_refusal_is_explained_and_leaves_the_folder_usable(sites, tmp_path, monkeypatch):
    for program in ("sbatch", "srun"):
        (tmp_path / program).write_text("#!/bin/sh\necho 'Invalid generic resource' >&2\nexit 1\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"Invalid generic resource.*gpus_per_node=1.*--slurm"):
        compare(sites, tmp_path / "out", slurm={"slurm_partition": "cpu"})
    assert not (tmp_path / "out").exists()
