import json
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import timm
from safetensors.torch import save_file

import medda
from medda.data import phantom
from medda.errors import InputError
from medda.files import working_in
from medda.models.encoder import CLASSIFIER_NOTE
from medda.models.model import load_model
from medda.runs.run import Run
from medda.workflows.train import recipe_with_data
from tests import toy


def weights(run):
    return (run / "model" / "weights.safetensors").read_bytes()


def arguments(sites, out, settings=toy.TINY):
    paths = ["--source", sites.source, "--target", sites.target, "--out", out]
    return ["train", "--recipe", "pneumonia_dsan.yaml", *paths, *toy.as_options(settings)]


def test_the_run_folder_holds_both_models_and_their_results(tiny_run):
    files = {path.relative_to(tiny_run.root).as_posix() for path in tiny_run.root.rglob("*.*")}
    each = {"model/model.json", "model/weights.safetensors", "history.csv", "predictions.csv"}
    [graph] = tiny_run.root.glob("model/graph-*.bin")
    each |= {"source_predictions.csv", "model/seen_images.json", f"model/{graph.name}"}
    once = {"recipe.yaml", "run.json", "cases.csv", "metrics.json", "report.html"}
    assert files == once | each | {f"baseline/{name}" for name in {*each, "adabn_predictions.csv"}}
    results = json.loads((tiny_run.root / "metrics.json").read_text())
    assert results["transductive"]
    assert results["metrics"]["auc"]["value"] > 0.9
    assert results["baseline"].keys() == results["adabn"].keys() == results["metrics"].keys()
    assert list(pd.read_csv(tiny_run.root / "predictions.csv")) == [
        *("path", "patient", "site", "label", "prediction", "prob_NORMAL", "prob_PNEUMONIA")
    ]


def test_its_recipe_repeats_a_run_and_source_only_is_its_baseline(tiny_run, tmp_path):
    recipe = tiny_run.root / "recipe.yaml"
    again = medda.train(recipe, out=tmp_path / "again")
    assert weights(again.folder) == weights(tiny_run.root)
    raw = ["train.baseline=false", "train.match_classes=false", "train.steps=2"]
    assert not (
        medda.train(recipe, overrides=raw, out=tmp_path / "raw").folder / "baseline"
    ).exists()
    alone = medda.train(recipe, overrides=["method.name=source_only"], out=tmp_path / "alone")
    assert weights(alone.folder) == weights(tiny_run.root / "baseline")


def test_without_a_recipe_or_a_target_it_trains_the_baseline(sites, tiny_run, tmp_path, cli):
    settings = toy.TINY | {"train.steps": 40, "preprocessing.modality": "chest_xray"}
    run = tmp_path / "run"
    finished = cli("train", "--source", sites.source, "--out", run, *toy.as_options(settings))
    assert finished.status == 0
    assert "the source model alone" in finished.out
    assert not (run / "baseline").exists()
    alone, baseline = load_model(run), load_model(tiny_run.root / "baseline")
    assert alone.card.sites == ("source",)
    assert alone.card.decision == baseline.card.decision
    held_out = tiny_run.root / "baseline" / "source_predictions.csv"
    assert (run / "predictions.csv").read_bytes() == held_out.read_bytes()
    options = {"method": "adabn", "overrides": {"report.resamples": 200}}
    adapted = load_model(medda.adapt(run, sites.target, out=tmp_path / "moved", **options).folder)
    assert adapted.card.parent_sha256 == alone.card.weights_sha256


def test_an_unlabelled_target_gives_a_model_predictions_and_source_results(sites, tmp_path):
    flat = tmp_path / "flat"
    flat.mkdir()
    for path in sites.target.rglob("*.png"):
        shutil.copy(path, flat)
    run = toy.train_tiny(sites, tmp_path / "run", target=flat)
    assert run.report.results["metrics"]["auc"]["value"] is None
    assert len(pd.read_csv(run.folder / "predictions.csv")) == 32
    assert json.loads((run.folder / "model/model.json").read_text())["source"]["test_metrics"]


def test_three_classes_with_a_separate_test_set_and_a_few_target_labels(tmp_path):
    classes = ("a", "b", "c")
    sites = toy.write_sites(tmp_path, classes)
    test = toy.write_site(tmp_path / "test", 12, seed=5, classes=("B", "C"))
    settings = {"data.labelled_target_fraction": 0.25, "model.freeze": "all"}
    run = toy.train_tiny(sites, tmp_path / "run", settings, test=test)
    assert not run.report.results["transductive"]
    assert set(pd.read_csv(run.folder / "predictions.csv")["label"]) == {"b", "c"}
    assert (pd.read_csv(run.folder / "cases.csv")["split"] == "labelled").sum() == 12


def test_the_bare_command_says_synthetic_everywhere(cli, tmp_path, monkeypatch):
    small = phantom.write_phantom(tmp_path / "phantom", source_images=60, target_images=20, size=48)
    monkeypatch.setattr(phantom, "cached_phantom", lambda: small)
    monkeypatch.chdir(tmp_path)
    finished = cli("train", "--recipe", "pneumonia_dsan.yaml", *toy.as_options(toy.TINY))
    first, *_, last = finished.out.splitlines()
    assert first.startswith("SYNTHETIC")
    assert "--data" in last
    assert "--source" in last
    outputs = list((tmp_path / "runs" / "pneumonia_dsan").rglob("*.*"))
    assert len(outputs) > 10
    assert [path for path in outputs if b"synthetic" not in path.read_bytes().lower()] == []


@pytest.mark.parametrize("stage", ["source_only", "dsan"])
def test_ctrl_c_then_resume_gives_the_unbroken_run(stage, tiny_run, sites, tmp_path, interrupt_at):
    run, settings = tmp_path / "run", {"train.steps": 40}
    with interrupt_at(stage, 25):
        toy.train_tiny(sites, run, settings)
    with pytest.raises(InputError, match="Add --resume"):
        toy.train_tiny(sites, run, settings)
    with pytest.raises(InputError, match=r"other settings, images or labels: train\.steps"):
        toy.train_tiny(sites, run, {"train.steps": 41}, resume=True)
    with pytest.raises(InputError, match=r"images\.target"):
        toy.train_tiny(sites, run, settings, resume=True, target=sites.target / "NORMAL")
    toy.train_tiny(sites, run, settings, resume=True)
    for name in ("model/weights.safetensors", "model/model.json", "history.csv", "predictions.csv"):
        assert (run / name).read_bytes() == (tiny_run.root / name).read_bytes()


def test_kill_9_then_resume_gives_the_unbroken_run(sites, tiny_run, tmp_path, cli):
    run = tmp_path / "run"
    command = [str(part) for part in arguments(sites, run, toy.TINY | {"train.steps": 40})]
    program = (
        "import medda.cli, medda.training.checkpoint as c; c.SECONDS_BETWEEN_SAVES = 0; "
        "medda.cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", program, *command]) as process:
        while process.poll() is None and not (run / "checkpoints" / "model" / "dsan.pt").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert cli(*command, "--resume").status == 0
    assert weights(run) == weights(tiny_run.root)


def test_a_finished_run_is_never_overwritten(sites, tiny_run, cli):
    before = weights(tiny_run.root)
    for extra in ([], ["--resume"]):
        assert cli(*arguments(sites, tiny_run.root), *extra).status == 2
    assert weights(tiny_run.root) == before


def manifest_of(folder, path, flipped=()):
    """The folder's cases, with the other label at the `flipped` rows."""
    images = sorted(folder.rglob("*.png"))
    labels = [
        toy.CLASSES.index(image.parent.name) ^ (n in flipped) for n, image in enumerate(images)
    ]
    pd.DataFrame({"path": images, "label": [toy.CLASSES[n] for n in labels]}).to_csv(
        path, index=False
    )
    return path


def test_a_finished_run_does_not_stand_for_corrected_labels(sites, tiny_run, tmp_path):
    run, settings = shutil.copytree(tiny_run.root, tmp_path / "run"), {"train.steps": 40}
    target = manifest_of(sites.target, tmp_path / "target.csv", flipped=(0, 31))
    with pytest.raises(InputError, match="the label of 2 scored cases has changed"):
        toy.train_tiny(sites, run, settings, resume=True, target=target)
    with pytest.raises(InputError, match="the positive class was 'PNEUMONIA'"):
        toy.train_tiny(sites, run, settings | {"data.positive_class": "normal"}, resume=True)
    source = manifest_of(sites.source, tmp_path / "source.csv", flipped=(0, 79))
    with pytest.raises(InputError, match="labels: images"):
        toy.train_tiny(sites, run, settings, resume=True, source=source)
    assert (run / "predictions.csv").read_bytes() == (
        tiny_run.root / "predictions.csv"
    ).read_bytes()


def test_a_resumed_run_takes_corrected_target_labels_and_no_damaged_checkpoint(
    sites, tiny_run, tmp_path, interrupt_at, caplog
):
    run, settings = tmp_path / "run", {"train.steps": 40}
    with interrupt_at("dsan", 25):
        toy.train_tiny(sites, run, settings)
    identity = run / "checkpoints" / "identity.json"
    whole = identity.read_bytes()
    identity.write_bytes(b"")
    with pytest.raises(InputError, match=r"identity\.json is damaged"):
        toy.train_tiny(sites, run, settings, resume=True)
    identity.write_bytes(whole)
    with working_in(run), pytest.raises(InputError, match="Another command"):
        toy.train_tiny(sites, run, settings, resume=True)
    with (run / "checkpoints" / "model" / "dsan.pt").open("r+b") as checkpoint:
        checkpoint.seek(200_000)
        checkpoint.write(bytes(4096))
    (run / ".cases.1.partial.csv").touch()
    target = manifest_of(sites.target, tmp_path / "target.csv", flipped=(0, 1))
    toy.train_tiny(sites, run, settings, resume=True, target=target)
    assert "dsan.pt is damaged" in caplog.text
    assert weights(run) == weights(tiny_run.root)
    assert (pd.read_csv(run / "predictions.csv")["label"] == "PNEUMONIA").sum() == 18
    assert not list(run.glob(".*"))


def test_column_reaches_every_manifest(sites):
    recipe = recipe_with_data("pneumonia_dsan", (), None, *sites, None, ["Label=Dx"])
    assert recipe.data.source[0].columns == recipe.data.target[0].columns == {"label": "Dx"}


def test_the_report_says_that_a_files_classifier_is_not_used(sites, tmp_path):
    own = tmp_path / "own.safetensors"
    save_file(timm.create_model("test_resnet", num_classes=2).state_dict(), own)
    settings = {"model.weights": own, "method.name": "source_only"}
    run = toy.train_tiny(sites, tmp_path / "run", settings | {"train.steps": 2})
    assert CLASSIFIER_NOTE in run.report.results["notes"]


def test_another_programs_checkpoints_are_no_run_to_resume(sites, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / "best.ckpt").touch()
    with pytest.raises(InputError, match="never overwritten"):
        toy.train_tiny(sites, tmp_path, resume=True)


def test_an_adaptation_goes_on_only_from_the_same_model(tiny_run, tmp_path):
    options = {"method": "adabn", "out": tmp_path, "overrides": {"report.resamples": 200}}
    medda.adapt(tiny_run.root / "baseline", tiny_run.target, **options)
    with pytest.raises(InputError, match=r"images\.weights"):
        medda.adapt(tiny_run.root, tiny_run.target, resume=True, **options)


def without_the_source(sites):
    shutil.rmtree(sites.source)


def with_an_empty_class(sites):
    (sites.source / "COVID").mkdir()


def with_one_class(sites):
    shutil.rmtree(sites.source / "NORMAL")


def with_an_unknown_class(sites):
    (sites.target / "NORMAL").rename(sites.target / "COVID")


def with_an_unreadable_image(sites):
    (sites.target / "NORMAL" / "broken.png").write_bytes(b"\x89PNG")


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (without_the_source, "does not exist"),
        (with_an_empty_class, "COVID"),
        (with_one_class, "PNEUMONIA"),
        (with_an_unknown_class, "COVID"),
        (with_an_unreadable_image, "broken.png"),
    ],
)
def test_bad_input_is_one_message_and_leaves_no_run(spoil, named, cli, tmp_path):
    sites = toy.write_sites(tmp_path)
    spoil(sites)
    finished = cli(*arguments(sites, tmp_path / "run"))
    assert (finished.status, finished.err.count("Error:")) == (2, 1)
    assert named in finished.err
    assert not (tmp_path / "run").exists()


def test_weights_that_cannot_be_downloaded_are_never_replaced(sites, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    finished = cli(*arguments(sites, tmp_path / "run", {}))
    assert finished.status == 2
    assert "model.weights=FILE" in finished.err
    assert not (tmp_path / "run").exists()


def test_a_wanted_sensitivity_is_refused_among_three_classes(tmp_path):
    sites = toy.write_sites(tmp_path, ("a", "b", "c"))
    wanted = {"decision.rule": "sensitivity", "decision.wanted": 0.9}
    with pytest.raises(InputError, match="between two classes, and there are 3"):
        toy.train_tiny(sites, tmp_path / "run", wanted)
    assert not (tmp_path / "run").exists()


def test_a_run_started_in_format_1_keeps_its_defaults_once_finished(sites, tmp_path, interrupt_at):
    run, settings = Run(tmp_path / "run"), {"model.freeze": "all"}
    as_then = {"train.match_classes": False, "preprocessing.binning": False}
    with interrupt_at("dsan", 2):
        toy.train_tiny(sites, run.folder, settings | as_then)
    identity = json.loads(run.identity.read_text()) | {"format_version": 1}
    identity["train"]["match_classes"] = None
    del identity["model"]["pooling"], identity["preprocessing"]["binning"]
    run.identity.write_text(json.dumps(identity))
    toy.train_tiny(sites, run.folder, settings, resume=True)
    finished = weights(run.folder)
    toy.train_tiny(sites, run.folder, settings, resume=True)
    assert weights(run.folder) == finished
