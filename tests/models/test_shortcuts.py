"""A rewritten graph computes what the plain one does, but for rounding."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from medda.models import engine, shortcuts
from medda.models.runtime import has_bf16, openvino, suits_shortcuts
from medda.models.shortcuts import ops, with_shortcuts

pytestmark = pytest.mark.skipif(not suits_shortcuts("f32"), reason="this processor takes none")
PRECISIONS = ["f32", *["bf16"] * (has_bf16() and suits_shortcuts("bf16"))]


class Builder:
    def __init__(self, *shape):
        self.rng, self.input = np.random.default_rng(0), ops.parameter(list(shape), np.float32)

    def noise(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def convolved(self, maps, channels, taps=3, stride=1, padding=1, dilation=1):
        weights = self.noise(channels, maps.shape[1], taps, taps) / (taps * maps.shape[1] ** 0.5)
        return ops.convolution(
            maps, weights, *([n, n] for n in (stride, padding, padding, dilation))
        )

    def normalised(self, maps):
        scale, shift, mean, deviation = self.noise(4, maps.shape[1])
        return ops.batch_norm_inference(maps, scale, shift, mean, 1 + deviation**2, 0.1)

    def model(self, *outputs):
        return openvino().Model(list(outputs), [self.input])

    def require_same(self, precision, *outputs):
        """Returns the kinds of node in the rewritten graph."""
        plain, given = self.model(*outputs), abs(self.noise(*self.input.shape))
        shorter = with_shortcuts(plain, precision)
        ours, theirs = (
            engine._compile(shorter, precision)(given),
            engine._compile(plain, "f32")(given),
        )
        tolerance = {"f32": 1e-5, "bf16": 0.02}[precision]
        for one, expected in zip(ours.values(), theirs.values(), strict=True):
            assert_allclose(one, expected, atol=tolerance * abs(expected).max())
        return Counter(node.get_type_name() for node in shorter.get_ops())


@pytest.mark.parametrize("columns", [1, 3, 4, 7, 8, 30])
def test_the_transforms_make_a_padded_correlation(columns):
    row, taps = np.split(np.random.default_rng(0).normal(size=columns + 3), [columns])
    to_points, taps_to_points, to_columns = shortcuts._transforms(columns)
    products = (to_points @ row).reshape(-1, shortcuts.PRODUCTS) * (taps_to_points @ taps)
    assert_allclose(to_columns @ products.ravel(), np.correlate(np.pad(row, 1), taps), atol=1e-5)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 2, 7), (2, 9, 8), (4, 16, 14)])
def test_a_residual_block_keeps_its_outputs_and_those_inside_it(shape, precision):
    net = Builder(shape[0], 96, *shape[1:])
    inner = ops.relu(net.normalised(net.convolved(net.input, 128)))
    biased = ops.add(net.convolved(inner, 96), net.noise(1, 96, 1, 1))
    summed = ops.relu(ops.add(net.input, biased))
    along_rows = ops.add(summed, net.noise(shape[2]))
    kinds = net.require_same(precision, along_rows, ops.reduce_mean(inner, np.array([2, 3])))
    assert (kinds["Convolution"], kinds["GroupConvolution"]) == (0, 2)


@pytest.mark.parametrize(
    "unlike", [{"stride": 2}, {"dilation": 2}, {"padding": 0}, {"taps": 1}, {"channels": 32}]
)
def test_other_convolutions_stay_as_they_are(unlike):
    net = Builder(2, 128, 8, 8)
    assert not with_shortcuts(
        net.model(net.convolved(net.input, **{"channels": 128} | unlike)), "f32"
    )


@pytest.mark.parametrize(("channels", "folded"), [(1, 1), (3, 0)])
def test_grey_is_not_made_colour_and_its_padding_stays_zero(channels, folded):
    net = Builder(2, channels, 12, 12)
    mean, deviation = np.float32([[0.1, 0.5, 2], [0.2, 0.4, 1]]).reshape(2, 1, 3, 1, 1)
    images = ops.divide(ops.subtract(net.input, mean), deviation)
    stem = net.convolved(images, 64, 7, 2, 3)
    assert net.require_same("f32", stem, net.convolved(stem, 64))["Multiply"] == folded


def refuse(model, precision):
    raise RuntimeError


def miscompile(model, precision):
    model = model.clone()
    [result] = model.get_results()
    result.set_arguments([ops.multiply(result.input_value(0), np.float32(1.001))])
    return model


@pytest.mark.parametrize("rewrite", [with_shortcuts, refuse, miscompile])
def test_the_engine_takes_a_shortcut_only_if_it_compiles_and_is_right(rewrite, monkeypatch):
    monkeypatch.setattr(shortcuts, "with_shortcuts", rewrite)
    net = Builder(2, 64, 8, 8)
    compiled = engine._compile_with_shortcuts(net.model(net.convolved(net.input, 64)), "f32")
    assert bool(compiled) == (rewrite is with_shortcuts)
