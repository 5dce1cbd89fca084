from types import SimpleNamespace

import numpy as np
import pytest
import torch

from medda.methods.ssrt import SSRT
from medda.models.inputs import Inputs
from medda.models.network import Head, Network
from medda.runs.card import Architecture
from tests.training.arrays import fit, fit_baseline, image_task, new_encoder, squares, tiny_recipe


def new_ssrt(classes=2, steps=100):
    encoder = new_encoder(tiny_recipe("ssrt"))
    architecture = Architecture(backbone="test_vit", freeze="none", head="wide", width=16)
    network = Network(encoder, Head(encoder.width, architecture, classes))
    method = SSRT(tiny_recipe("ssrt").method)
    method.set_up(network, SimpleNamespace(labels=None), steps)
    return method


def run_interval(method, first, diversity):
    for step in range(first, first + method.safety.interval):
        method.before_step(step, None)
        with torch.no_grad():
            for weight in method.parameters():
                weight += 1
        method.diversities[step - first] = diversity
        method.after_step(step)


def test_a_collapse_of_two_classes_into_one_restores_the_earlier_weights():
    method = new_ssrt()
    run_interval(method, 0, diversity=2)
    sound = [weight.clone() for weight in method.parameters()]
    run_interval(method, 10, diversity=1)
    torch.testing.assert_close(list(method.parameters()), sound)
    assert method.safety.strength(20) < 0.2


def test_steady_diversity_restores_nothing():
    method = new_ssrt()
    start = next(method.parameters()).clone()
    for first in (0, 10):
        run_interval(method, first, diversity=2)
    torch.testing.assert_close(next(method.parameters()), start + 20)


def test_defaults_are_the_published_ones_at_31_classes_and_bite_at_two():
    many, two = new_ssrt(31, steps=10_000), new_ssrt(2)
    assert many.refinement.threshold == pytest.approx(0.4, abs=1e-3)
    assert (many.safety.drop, many.safety.interval) == (1, 1000)
    assert two.refinement.threshold > 0.5
    assert two.safety.drop < 1


def test_copies_equal_their_images_only_without_perturbation():
    method = new_ssrt().eval()
    images = Inputs(squares(4, seed=0)[0], torch.device("cpu")).take(np.arange(4))
    clean, same = method._embed_with_copies(images, amount=0)
    _, swapped = method._embed_with_copies(images, amount=1)
    torch.testing.assert_close(same, clean.logits)
    torch.testing.assert_close(swapped, clean.logits.flip(0))
    torch.testing.assert_close(method.network(images), clean.logits)


def test_it_beats_source_only_on_brighter_images(tmp_path):
    """The raw method: the finding is brightness too, so the shift passes for prevalence."""
    recipe = tiny_recipe("ssrt", train__steps=40, train__checkups=1, train__match_classes=False)
    task, (pixels, labels) = image_task(recipe, gamma=0.4), squares(16, 3, gamma=0.4)
    baseline = fit_baseline(task, recipe, tmp_path)
    adapted = fit(task, recipe, tmp_path, baseline).model
    before, after = (
        np.mean(m.decide(m.probabilities(pixels)) == labels) for m in (baseline, adapted)
    )
    assert after > before + 0.1
