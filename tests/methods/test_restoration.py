"""`auto` takes a worse MR scanner's noise and shading out of its volumes, and leaves others be."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.polynomial.legendre import leggrid2d
from numpy.testing import assert_allclose
from scipy.special import softmax

import medda
from medda.methods import restoration
from medda.models.model import load_model
from medda.models.translators import under_field
from medda.runs.record import RunRecord
from medda.scanner.virtual import VirtualScanner
from medda.workflows.bundle import Preprocess
from tests import toy
from tests.devices.pretend_gpu import pretend_gpu
from tests.imaging.writers import write_nifti
from tests.workflows.test_export import probabilities_of

SETTINGS = toy.TINY | {
    "model.backbone": "test_vit",
    "model.freeze": "after_tuning",
    "train.steps": 60,
    "train.tuning_steps": 20,
    "preprocessing.crop_foreground": False,
}
WORSE = VirtualScanner(["bias_field:3", "rician_noise:sigma=0.04"], 0)


def write_volumes(folder, numbers, scanner=None):
    """Discs, of which every second has a bright square in two of its four slices."""
    radius = np.hypot(*np.ogrid[-15.5:16, -15.5:16])
    for number in numbers:
        rng, label = np.random.default_rng(number), number % 2
        slices = np.tile(0.5 * (rng.uniform(12, 15) - radius).clip(0, 1), (4, 1, 1))
        slices[1:3, 10:20, 10:20] += 0.4 * label
        slices = (slices + rng.uniform(0, 0.01, slices.shape)).astype(np.float32)
        if scanner:
            slices = scanner(slices[:, None], str(number))[:, 0]
        (home := folder / toy.CLASSES[label]).mkdir(parents=True, exist_ok=True)
        write_nifti(home / f"{number}.nii", slices)
    return folder


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    return toy.Sites(
        write_volumes(folder / "a", range(40)), write_volumes(folder / "b", range(40, 60), WORSE)
    )


def train(source, target, out, overrides=None):
    own = SETTINGS | (overrides or {})
    return medda.train("brain_volumes", source=source, target=target, overrides=own, out=out)


def choice_of(run):
    return RunRecord.read(run.folder / "run.json").choice.chosen


@pytest.fixture(scope="module")
def run(volumes, tmp_path_factory, private_cache):
    return train(*volumes, tmp_path_factory.mktemp("restored") / "run")


def test_a_field_is_the_exponential_of_a_legendre_series():
    terms, x = torch.randn(4, 4, generator=torch.Generator().manual_seed(0)), np.linspace(-1, 1, 9)
    field = under_field(torch.ones(1, 1, 9, 9), terms)[0, 0]
    assert_allclose(field.log(), leggrid2d(x, x, terms.numpy()), atol=1e-5)


def test_a_simulated_scanner_leaves_empty_margins_empty():
    images = torch.zeros(4, 2, 24, 24)
    images[..., 8:] = 0.5
    scanned = restoration.noisy(restoration.shaded(images))
    assert not scanned[..., :7].any()
    assert scanned[..., 10:].std() > 0.01


def test_it_undoes_much_of_a_scanner_that_it_has_not_seen(run, volumes, tmp_path):
    assert choice_of(run) == "restored"
    model, twins = load_model(run.folder), write_volumes(tmp_path, range(40, 60))
    preprocess = Preprocess(model.card.preprocessing.model_dump())
    clean, given = (
        torch.cat([preprocess(str(path)) for path in sorted(one.glob("*/*"))]).as_subclass(
            torch.Tensor
        )
        for one in (twins, volumes.target)
    )
    before, after = (
        (one - clean).square().mean() for one in (given, model.network.translate(given))
    )
    assert after < before / 2
    assert model.card.sites == ("target",)
    assert "took out noise and shading" in (run.folder / "report.html").read_text("utf-8")


def test_a_run_its_model_and_its_export_agree(run, volumes, tmp_path):
    import onnxruntime

    scored = pd.read_csv(run.predictions).sort_values("path")
    predicted = medda.predict(run.folder, volumes.target)
    assert predicted["applicable"].all()
    assert_allclose(probabilities_of(predicted), probabilities_of(scored), atol=1e-4)
    session = onnxruntime.InferenceSession(
        medda.export(run.folder, "onnx", tmp_path / "a.onnx").path
    )
    images = Preprocess(load_model(run.folder).card.preprocessing.model_dump())(
        scored["path"].iloc[0]
    )
    [logits] = session.run(["logits"], {"image": images.numpy()})
    assert_allclose(softmax(logits.mean(axis=0)), probabilities_of(scored)[0], atol=1e-4)


@pytest.mark.parametrize("source_is_worse", [False, True])
def test_a_scanner_that_is_no_worse_gets_no_restorer(volumes, tmp_path, source_is_worse):
    source = write_volumes(tmp_path / "a", range(40), WORSE) if source_is_worse else volumes.source
    run = train(source, write_volumes(tmp_path / "b", range(40, 60)), tmp_path / "run")
    assert choice_of(run) == "concentrated"
    assert load_model(run.folder).network.translator is None


def test_it_is_learnt_on_a_gpu_too(volumes, tmp_path, monkeypatch):
    monkeypatch.setattr(restoration, "MOST_STEPS", 1)
    with pretend_gpu():
        run = train(*volumes, tmp_path / "run", {"train.device": "cuda", "train.tuning_steps": 2})
    assert choice_of(run) == "restored"
