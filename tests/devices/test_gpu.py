"""Runs on CUDA or MPS. Without either, test_pretend_gpu.py runs it on a pretend device."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import medda
from medda.devices import best_device, is_cuda
from medda.methods import METHODS
from medda.models.inference import full_precision
from medda.models.model import load_model
from medda.training import loop
from tests import toy
from tests.training import ddp_worker
from tests.training.arrays import DRAW_AT_RANDOM, TRAINED, fit, image_bench, squares, tiny_recipe

pytestmark = pytest.mark.skipif(best_device().type == "cpu", reason="needs a GPU")
needs_cuda = pytest.mark.skipif(not is_cuda(best_device()), reason="needs CUDA")


def fitted(method, folder, observer=None, **overrides):
    settings = {"device": "auto", "guard": False, "steps": 7, "checkups": 1} | overrides
    recipe = tiny_recipe(method, **{f"train__{key}": value for key, value in settings.items()})
    return fit(image_bench(recipe), recipe, folder, observer=observer)


def assert_train_alike(method, folder, first, second):
    """Two settings must agree far more closely than either does with an untrained network."""
    with full_precision():
        start, one, other = (
            parameters_to_vector(
                weight.detach().cpu().contiguous()
                for weight in fitted(method, folder / name, **settings).model.network.parameters()
            )
            for name, settings in (
                ("start", {"device": "cpu", "steps": 1, "learning_rate": 1e-12}),
                ("first", first),
                ("second", second),
            )
        )
    assert (one - other).norm() < 0.05 * (one - start).norm()


@pytest.mark.parametrize("method", METHODS)
def test_a_model_trained_on_the_gpu_predicts_the_same_on_the_cpu(method, tmp_path):
    model = fitted(method, tmp_path, precision="auto", steps=2).model
    assert next(model.network.parameters()).device.type == best_device().type
    model.save(tmp_path / "model")
    pixels, _ = squares(16, seed=9)
    on_cpu = load_model(tmp_path, device=torch.device("cpu")).probabilities(pixels)
    np.testing.assert_allclose(model.probabilities(pixels), on_cpu, atol=1e-3)


@pytest.mark.parametrize("method", [name for name in TRAINED if name not in DRAW_AT_RANDOM])
def test_the_gpu_learns_what_the_cpu_learns(method, tmp_path):
    assert_train_alike(method, tmp_path, {"device": "cpu", "steps": 3}, {"steps": 3})


@needs_cuda
@pytest.mark.parametrize("method", [name for name in TRAINED if name not in ("bnm", "daln")])
def test_no_step_waits_for_the_device(method, tmp_path, monkeypatch):
    """BNM and DALN do: torch checks on the host that their decomposition converged."""
    make_step, checked = loop.Trainer.take_step, set()

    def strictly(trainer, step):
        torch.cuda.set_sync_debug_mode("error" if step == 1 else "default")
        try:
            checked.add(step)
            return make_step(trainer, step)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(loop.Trainer, "take_step", strictly)
    # SSRT reads its counts once an interval, which is a tenth of the steps.
    fitted(method, tmp_path, precision="auto", steps=30 if method == "ssrt" else 2)
    assert 1 in checked


def test_a_run_goes_on_from_its_checkpoint(tmp_path, interrupt_at):
    with interrupt_at("dsan", 11):
        fitted("dsan", tmp_path, steps=20)
    resumed, unbroken = (fitted("dsan", folder, steps=20) for folder in (tmp_path, tmp_path / "b"))
    losses = [[row["loss_classification"] for row in run.history] for run in (resumed, unbroken)]
    np.testing.assert_allclose(*losses, atol=0.02)


@pytest.mark.parametrize("freeze", ["none", "all"])
def test_every_command_that_runs_a_model(freeze, sites, tmp_path):
    on_gpu = {"train.device": "auto", "train.precision": "auto", "model.freeze": freeze}
    run = toy.train_tiny(sites, tmp_path / "run", on_gpu).folder
    scored, predicted = (
        table.sort_values("path")["prob_PNEUMONIA"]
        for table in (pd.read_csv(run / "predictions.csv"), medda.predict(run, sites.target))
    )
    np.testing.assert_allclose(predicted, scored, atol=1e-3)
    medda.adapt(run, sites.target, out=tmp_path / "adapt")
    medda.evaluate(run, sites.target, out=tmp_path / "evaluate")
    medda.shift(sites.source, sites.target, model=run, out=tmp_path / "shift")
    medda.stress(run, sites.target, corruptions="gamma", out=tmp_path / "stress")
    for name in ("adapt", "evaluate", "shift", "stress"):
        assert list((tmp_path / name).glob("*.html"))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_get_the_gradients_of_one(tmp_path):
    ranks = ddp_worker.in_two_processes(tmp_path, "cuda")
    for method in ("dsan", "coral", "dann"):
        alone = ddp_worker.record(method, "cuda")["gradients"]
        torch.testing.assert_close(ranks[0][method]["gradients"], alone, rtol=1e-2, atol=1e-3)
        torch.testing.assert_close(ranks[0][method], ranks[1][method], rtol=0, atol=0)
