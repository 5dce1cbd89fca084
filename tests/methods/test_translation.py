"""The translators, what fits them, and that every way of using a model carries its translator."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.fft import dctn, idctn
from torch import nn

import medda
from medda import InputError
from medda.label_space import LabelSpace
from medda.methods import create_method
from medda.methods.cyclegan import Discriminator
from medda.methods.translation import changed_diagnoses
from medda.models.export.bundle import blank_network, loaded_network
from medda.models.inputs import Inputs
from medda.models.model import load_model
from medda.models.translators import BandGains, Generator, Restorer, ToneCurves, bands
from medda.recipe.schema import MethodSettings
from medda.training.batches import Batch
from tests import toy
from tests.methods.gradients import assert_same_loss
from tests.models.untrained import make_card, make_model
from tests.training.arrays import (
    ArrayPixels,
    fit,
    image_task,
    squares,
    tiny_recipe,
    with_data,
)


def unlike_new(translator):
    torch.manual_seed(0)
    for name, tensor in translator.state_dict().items():
        if name != "applies":
            tensor += 0.05 * torch.randn_like(tensor)
    return translator


def matched(name, given, wanted):
    method = create_method(MethodSettings(name=name))
    translator = {"histogram": ToneCurves, "fourier": BandGains}[name](given.shape[1])
    method.match(translator, method.measure(given), method.measure(wanted))
    return translator(given)


@pytest.mark.parametrize("kind", [ToneCurves, BandGains, Generator, Restorer])
def test_a_new_translator_changes_nothing_and_nor_does_one_that_is_off(kind):
    images, translator = torch.rand(2, 3, 17, 17), kind(3)
    torch.testing.assert_close(translator(images), images)
    assert not torch.allclose(unlike_new(translator)(images), images, atol=0.01)
    translator.applies.zero_()
    assert translator(images).equal(images)


def test_histogram_matching_undoes_each_channels_tone_curve():
    images = torch.rand(16, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * 0.7 + 0.3
    toned = images ** torch.tensor([0.6, 1.0, 1.8]).view(3, 1, 1)
    assert_allclose(matched("histogram", toned, images), images, atol=0.01)


def test_fourier_matching_undoes_a_filter():
    images = 0.3 + 0.4 * torch.rand(16, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    gains = 0.9 - 0.025 * bands(images).numpy()
    transform = {"axes": (2, 3), "norm": "ortho"}
    blurred = idctn(gains * dctn(images.numpy(), **transform), **transform)
    assert_allclose(matched("fourier", torch.tensor(blurred).float(), images), images, atol=1e-4)


@pytest.mark.parametrize("name", ["histogram", "fourier"])
def test_blank_images_give_finite_ones(name):
    blank, noise = torch.zeros(2, 1, 16, 16), torch.rand(2, 1, 16, 16)
    assert all(matched(name, *pair).isfinite().all() for pair in [(blank, noise), (noise, blank)])


def test_cyclegans_losses_are_the_papers_and_each_player_gets_its_own_gradient():
    options = {"weight": 0.7, "cycle": 10, "identity": 5, "label_consistency": 0.3}
    method = create_method(MethodSettings(name="cyclegan", **options))
    g, f = unlike_new(Generator(1)), unlike_new(Generator(1))
    d_source, d_target = Discriminator(1), Discriminator(1)
    method.translators, method.discriminators = map(nn.ModuleList, ([g, f], [d_source, d_target]))
    method.diagnose = diagnose = nn.Sequential(nn.Flatten(), nn.Linear(256, 2))
    method.label_space, method.channels = LabelSpace(("a", "b"), "b"), 1
    x, y, labels = torch.rand(2, 1, 16, 16), torch.rand(2, 1, 16, 16), torch.tensor([1, 0])
    losses = method(Batch(x, labels, y, torch.arange(2), torch.zeros(())))

    def distance(first, second):
        return ((2 * first - 1) - (2 * second - 1)).abs().mean()

    def surprise(images):
        return -diagnose(images).softmax(dim=1)[[0, 1], labels].log().mean()

    of_generators = (
        0.7 * (((d_source(g(y)) - 1) ** 2).mean() + ((d_target(f(x)) - 1) ** 2).mean())
        + 10 * (distance(g(f(x)), x) + distance(f(g(y)), y))
        + 5 * (distance(g(x), x) + distance(f(y), y))
        + 0.3 * (surprise(f(x)) + surprise(g(f(x)))) / 2
    )
    of_discriminators = sum(
        (((d(real) - 1) ** 2).mean() + (d(fake) ** 2).mean()) / 2
        for d, real, fake in [(d_source, x, g(y)), (d_target, y, f(x))]
    )
    total = sum(losses.values())
    for expected, other, player in [
        (of_generators, of_discriminators, method.translators),
        (of_discriminators, of_generators, method.discriminators),
    ]:
        assert_same_loss(total, expected + other.detach(), player.parameters())


def test_cyclegan_learns_the_sources_brightness(tmp_path):
    recipe = tiny_recipe("cyclegan", train__steps=50, train__checkups=1, train__guard=False)
    task = image_task(recipe, gamma=2)
    network = fit(task, recipe, tmp_path).model.network
    source, target = (
        one.take(np.arange(16)) for one in (task.data.source.train.inputs, task.data.target)
    )
    before, after = (
        (one.mean() - source.mean()).abs() for one in (target, network.translate(target))
    )
    assert after < before / 3


def test_more_disease_is_not_painted_out_once_the_classes_are_known(tmp_path):
    """The sites have one scanner, and nine in ten at the target have the bright square."""
    recipe = tiny_recipe("histogram", train__steps=1, train__checkups=1, train__guard=False)
    pixels, labels = squares(90, seed=4)
    kept = np.flatnonzero((labels == 1) | (np.arange(90) < 10))
    target = Inputs(ArrayPixels(pixels.array[kept]), torch.device("cpu"))
    task, images = with_data(image_task(recipe), target=target), target.take(np.arange(50))

    def change(**classes):
        network = fit(with_data(task, **classes), recipe, tmp_path).model.network
        return (network.translate(images) - images)[labels[kept] == 1, :, 8:20, 8:20].mean().abs()

    assert change(pseudo_labels=labels[kept]) < 0.01 < 0.03 < change()


@pytest.fixture(scope="module")
def run(sites, tmp_path_factory, private_cache):
    """With a frozen backbone, whose cached features must not stand in for translated images."""
    settings = {"method.name": "histogram", "model.freeze": "all", "train.match_classes": False}
    settings |= {"train.steps": 30, "train.baseline": False}
    return toy.train_tiny(sites, tmp_path_factory.mktemp("translated") / "run", settings)


def test_the_note_counts_the_diagnoses_that_change():
    model, (pixels, _) = make_model(make_card()), squares(20, seed=5)
    middle = {"threshold": float(np.median(model.probabilities(pixels)[:, 1]))}
    decision = model.card.decision.model_copy(update=middle)
    model = replace(model, card=model.card.model_copy(update={"decision": decision}))
    black, same = ToneCurves(1), ToneCurves(1)
    black.curves.zero_()
    cases = Inputs(pixels, torch.device("cpu"))
    for to_target, to_source, counts in [(black, same, ["10", "10"]), (same, black, ["0", "10"])]:
        note = changed_diagnoses(model, cases, to_target, to_source)
        assert re.findall(r"(\d+) \(", note) == counts


def test_the_report_has_that_note(run):
    assert "validation cases into the target" in (run.folder / "report.html").read_text("utf-8")


def test_the_target_is_translated_wherever_it_is_scored_and_the_source_never(run, tmp_path):
    table = pd.read_csv(run.predictions)
    predicted = medda.predict(run, list(table["path"]))
    assert predicted["applicable"].all()
    assert_allclose(predicted["prob_PNEUMONIA"], table["prob_PNEUMONIA"], atol=1e-4)
    model, baseline = load_model(run.folder), load_model(run.baseline.folder)
    pixels, _ = squares(8, seed=9, gamma=1.5)
    assert_allclose(model.at_site("source").logits(pixels), baseline.logits(pixels), atol=1e-6)
    translated = model.logits(pixels)

    folder = medda.export(run, "bundle", tmp_path / "bundle").path
    blank = blank_network(model.card.architecture.model_dump_json(), 32, 2)
    bundled = loaded_network(blank, str(folder / "models" / "model.pt"), "cpu").network
    assert_allclose(bundled(torch.tensor(pixels.array) / 255).detach(), translated, atol=1e-4)
    model.network.translator.applies.zero_()
    assert not np.allclose(model.logits(pixels), translated, atol=1e-3)


def test_onnx_carries_each_kind_of_translator(run, tmp_path):
    from onnxruntime import InferenceSession

    from medda.models.export.onnx import write_onnx

    model, (pixels, _) = load_model(run.folder), squares(3, seed=9)
    model.network.translator = nn.Sequential(
        *(unlike_new(kind(1)) for kind in (ToneCurves, BandGains, Generator))
    )
    write_onnx(model, tmp_path / "m.onnx")
    given = {"image": (pixels.array / 255).astype(np.float32)}
    probabilities, _ = InferenceSession(tmp_path / "m.onnx").run(None, given)
    assert_allclose(probabilities, model.probabilities(pixels), atol=1e-4)


def test_a_head_is_not_trained_on_untranslated_features(run, sites, tmp_path):
    with pytest.raises(InputError, match=r"untranslated images.*--method auto"):
        medda.adapt(run, sites.target, method="tent", out=tmp_path / "out")
