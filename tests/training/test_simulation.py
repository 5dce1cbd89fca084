"""Finding the target's scanner, and showing the source's images through it."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from medda.training.simulation import Scanner, SimulatedImages, likeliest_scanner
from tests.training.arrays import ArrayPixels


def slices(seed, scanner=None):
    rng = np.random.default_rng(seed)
    textures = gaussian_filter(rng.normal(size=(32, 1, 48, 48)), (0, 0, 0.7, 0.7))
    images = torch.from_numpy(0.5 + 0.1 * textures).float()
    if scanner:
        images = scanner(images, rng)
    return ArrayPixels((255 * images).round().byte().numpy(), np.arange(32) // 4)


@pytest.mark.parametrize("scanner", [Scanner(1, 0.05), Scanner(0.7, 0.08), Scanner(0.5, 0.02)])
def test_a_worse_scanner_is_found(scanner):
    found = likeliest_scanner(slices(0), slices(1, scanner))
    assert found.resolution == scanner.resolution
    assert found.noise == pytest.approx(scanner.noise, abs=0.005)


def test_none_is_found_for_a_like_scanner():
    assert likeliest_scanner(slices(0), slices(1)) is None
    assert likeliest_scanner(slices(0, Scanner(0.7, 0.03)), slices(1, Scanner(0.7, 0.029))) is None


def test_an_image_does_not_depend_on_its_batch_and_the_target_s_own_stay():
    images = slices(0)
    images.array[..., :8] = 0
    simulated = SimulatedImages(images, Scanner(0.7, 0.05), cases=6)
    whole = simulated.take(np.arange(32))
    np.testing.assert_array_equal(simulated.take(np.array([9, 2])), whole[[9, 2]])
    assert (whole != images.array).any(axis=(1, 2, 3)).tolist() == [True] * 24 + [False] * 8
    assert np.equal(simulated.keys, images.keys).tolist() == [False] * 6 + [True] * 2
    assert not whole[..., :4].any()
