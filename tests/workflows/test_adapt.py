import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import medda
from medda.errors import InputError
from medda.models.model import load_model
from medda.models.network import Network
from tests import toy

ON_CPU = {"train.device": "cpu", "train.precision": "float32", "report.resamples": 200}


def scores(path):
    return pd.read_csv(path).sort_values("path")["prob_PNEUMONIA"].to_numpy()


def changed_weights(before, after):
    old, new = (dict(load_model(path).network.named_parameters()) for path in (before, after))
    return [name for name in old if not torch.equal(old[name], new[name])]


def test_adabn_matches_the_training_runs_and_the_original_is_the_baseline(tiny_run, tmp_path):
    original = tiny_run.root / "baseline"
    options = {"method": "adabn", "overrides": ON_CPU, "out": tmp_path / "run"}
    run = medda.adapt(original, tiny_run.target, **options).folder
    for ours, theirs in (
        ("predictions.csv", "adabn_predictions.csv"),
        ("baseline/predictions.csv", "predictions.csv"),
    ):
        np.testing.assert_allclose(scores(run / ours), scores(original / theirs), atol=1e-5)
    assert changed_weights(original, run) == []
    assert json.loads((run / "run.json").read_text())["command"] == "adapt"


def test_each_of_the_two_models_scores_an_image_once(tiny_run, tmp_path, monkeypatch):
    passes, embed = Counter(), Network.embed

    def counted(network, images):
        if not any(layer.training for layer in network.modules()):
            passes.update((id(network), image.numpy().tobytes()) for image in images)
        return embed(network, images)

    monkeypatch.setattr(Network, "embed", counted)
    options = {"method": "adabn", "overrides": ON_CPU, "out": tmp_path / "run"}
    run = medda.adapt(tiny_run.root / "baseline", tiny_run.target, **options)
    assert list(passes.values()) == [1] * 2 * len(scores(run.predictions))


def test_tent_moves_only_batch_norm_and_shot_keeps_the_classifier(tiny_run, tmp_path):
    original = tiny_run.root / "baseline"
    for method in ("tent", "shot"):
        settings = ON_CPU | {"method.passes": 2}
        medda.adapt(
            original, tiny_run.target, method=method, overrides=settings, out=tmp_path / method
        )
        assert load_model(tmp_path / method).card.decision == load_model(original).card.decision
    network = load_model(original).network
    layers = {
        network.get_submodule(name.rpartition(".")[0])
        for name in changed_weights(original, tmp_path / "tent")
    }
    assert {type(layer) for layer in layers} == {torch.nn.BatchNorm2d}
    by_shot = changed_weights(original, tmp_path / "shot")
    assert "head.bottleneck.0.weight" in by_shot
    assert "head.classifier.weight" not in by_shot


def test_an_adapted_model_bins_pixels_only_if_its_parent_did(tiny_run, tmp_path):
    released = Path(__file__).parents[1] / "runs" / "format_1"
    for parent, is_binned in ((tiny_run.root, True), (released, False)):
        out = tmp_path / str(is_binned)
        medda.adapt(parent, tiny_run.target, method="adabn", overrides=ON_CPU, out=out)
        assert load_model(out).card.preprocessing.binning == is_binned


def test_an_adapted_model_moves_on_to_a_third_site(tiny_run, tmp_path):
    third, test = (
        toy.write_site(tmp_path / name, 16, seed, gamma=0.5) for name, seed in (("c", 7), ("d", 8))
    )
    run = medda.adapt(tiny_run.root, third, test=test, overrides=ON_CPU, out=tmp_path / "run")
    scored = medda.predict(tiny_run.root, test, any_image=True)
    as_it_came = scored.sort_values("path")["prob_PNEUMONIA"]
    np.testing.assert_allclose(
        scores(run.folder / "baseline/predictions.csv"), as_it_came, atol=1e-5
    )
    assert not run.report.results["transductive"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "dsan"}, "needs the source's images"),
        ({"overrides": ["model.image_size=64"]}, "does not apply"),
    ],
)
def test_what_needs_the_source_is_refused(options, message, tiny_run, tmp_path):
    with pytest.raises(InputError, match=message):
        medda.adapt(tiny_run.root, tiny_run.target, out=tmp_path / "run", **options)


def test_by_default_a_site_with_rare_disease_keeps_its_model(tiny_run, tmp_path, cli, graphs):
    target = toy.write_site(tmp_path / "screening", 80, seed=5)
    for path in sorted((target / "PNEUMONIA").iterdir())[2:]:
        path.unlink()
    original, out = tiny_run.root / "baseline", tmp_path / "run"
    with graphs():
        finished = cli("adapt", original, target, "--out", out, *toy.as_options(ON_CPU))
    assert "Not adapted, because prevalence alone" in finished.out + finished.err
    assert medda.predict(out, target).equals(medda.predict(original, target))


def test_a_target_of_one_image_is_refused_as_too_small(tiny_run, tmp_path):
    image = next(tiny_run.target.rglob("*.png"))
    with pytest.raises(InputError, match="target is too small"):
        medda.adapt(tiny_run.root, image, out=tmp_path / "adapted")
    with pytest.raises(InputError, match="target is too small"):
        toy.train_tiny(toy.Sites(tiny_run.source, image), tmp_path / "trained")


def test_the_models_own_training_images_are_not_scored(tiny_run, tmp_path):
    options = {"test": tiny_run.source, "overrides": ON_CPU, "out": tmp_path / "run"}
    run = medda.adapt(tiny_run.root, tiny_run.target, **options).folder
    scored, held_out = (
        pd.read_csv(path)
        for path in (run / "predictions.csv", tiny_run.root / "source_predictions.csv")
    )
    assert sorted(scored["path"]) == sorted(held_out["path"])
