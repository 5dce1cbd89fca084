import numpy as np
import pytest
import torch

from medda.methods import METHODS
from medda.methods.base import Method
from medda.models.model import load_model
from medda.training import loop
from tests.training.arrays import fit, image_bench, squares, tiny_recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

TRAINED = [name for name in METHODS if issubclass(METHODS.load(name), Method)]
RECORDED = [name for name in TRAINED if METHODS.load(name).repeatable_step]


def on_gpu(method, **overrides):
    return tiny_recipe(method, train__device="cuda", train__guard=False, **overrides)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_trained_in_bf16_on_the_gpu_predicts_the_same_on_the_cpu(method, tmp_path):
    recipe = on_gpu(method, train__precision="auto")
    model = fit(image_bench(recipe), recipe, tmp_path).model
    model.save(tmp_path / "model")
    pixels, _ = squares(16, seed=9)
    on_cpu = load_model(tmp_path, device=torch.device("cpu")).probabilities(pixels)
    np.testing.assert_allclose(model.probabilities(pixels), on_cpu, atol=1e-3)


@pytest.mark.parametrize("method", RECORDED)
def test_a_replayed_graph_trains_as_plain_steps_do(method, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    recipe = on_gpu(method, train__cuda_graphs=True)
    replayed = fit(image_bench(recipe), recipe, tmp_path / "graph").model
    recipe = on_gpu(method)
    plain = fit(image_bench(recipe), recipe, tmp_path / "plain").model
    torch.testing.assert_close(
        replayed.network.state_dict(), plain.network.state_dict(), rtol=1e-2, atol=2e-3
    )


@pytest.mark.parametrize("method", RECORDED)
def test_no_step_waits_for_the_device(method, tmp_path, monkeypatch):
    take_step, checked = loop.Trainer.take_step, []

    def strictly(trainer, step):
        torch.cuda.set_sync_debug_mode("error" if step > 4 else "default")
        try:
            checked.append(step)
            return take_step(trainer, step)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(loop.Trainer, "take_step", strictly)
    recipe = on_gpu(method, train__precision="auto")
    fit(image_bench(recipe), recipe, tmp_path)
    assert checked == list(range(recipe.train.steps))


@pytest.mark.parametrize("graphs", [False, True])
def test_a_run_goes_on_from_its_checkpoint(graphs, tmp_path, monkeypatch):
    monkeypatch.setattr("medda.training.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    recipe = on_gpu("dsan", train__steps=40, train__cuda_graphs=graphs)

    def interrupt(step, _network):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(image_bench(recipe), recipe, tmp_path, observer=interrupt)
    resumed = fit(image_bench(recipe), recipe, tmp_path)
    unbroken = fit(image_bench(recipe), recipe, tmp_path / "unbroken")
    losses = [[row["loss_classification"] for row in run.history] for run in (resumed, unbroken)]
    np.testing.assert_allclose(*losses, atol=0.02)
