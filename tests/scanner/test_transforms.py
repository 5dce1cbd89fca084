import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, RandGaussianNoise

from medda.errors import InputError
from medda.scanner import CORRUPTIONS
from medda.scanner.transforms import RandScanner, RandScannerd
from medda.scanner.virtual import corrupt_batch


@pytest.mark.parametrize("shape", [(1, 20, 24), (3, 20, 24), (1, 20, 24, 5)])
def test_compose_seeds_the_transform_and_metadata_survives(shape):
    affine = torch.diag(torch.tensor([2.0, 3, 4, 1]))
    image = MetaTensor(torch.full(shape, 0.5), affine=affine)
    first, second = (Compose([RandScanner("mri_low_field")]).set_random_state(3) for _ in "ab")
    result = first(image)
    assert result.shape == shape
    assert torch.equal(result.affine, image.affine)
    assert torch.equal(result, second(image))
    assert not torch.equal(result, first(image))


def test_slices_are_the_last_axis_of_a_volume():
    volume = np.zeros((1, 20, 20, 3), np.float32)
    volume[..., 1] = 1
    np.testing.assert_allclose(RandScanner("blur:5")(volume), volume, atol=1e-6)


def test_the_last_draw_replays_and_probability_zero_skips():
    image, transform = np.full((1, 8, 8), 0.5, np.float32), RandScanner("low_dose:3")
    np.testing.assert_array_equal(transform(image), transform(image, randomize=False))
    np.testing.assert_array_equal(RandScanner("low_dose:3", prob=0)(image), image)


def test_dictionary_keys_share_a_draw_and_others_are_left():
    image = torch.full((1, 8, 8), 0.5)
    result = RandScannerd(["t1", "t2"], "bias_field:3")({"t1": image, "t2": image, "mask": image})
    assert torch.equal(result["t1"], result["t2"])
    assert not torch.equal(result["t1"], image)
    assert result["mask"] is image


def test_an_unscaled_image_is_refused_instead_of_clipped():
    with pytest.raises(InputError, match="from 0 to 255"):
        RandScanner("blur:1")(np.arange(256).reshape(1, 16, 16))


def test_augmentation_gives_half_the_images_a_severity_up_to_three():
    batch = np.full((200, 1, 8, 8), 128, np.uint8)
    result = corrupt_batch(batch, ["gamma"], np.random.default_rng(0))
    assert result.dtype == np.uint8
    assert set(result.ravel()) == {round(255 * (128 / 255) ** g) for g in (1, 1.2, 1.5, 1.8)}
    assert (result == 128).mean() == pytest.approx(0.5, abs=0.1)
    assert (batch == 128).all()


def test_augmentation_is_a_function_of_its_generator():
    batch, names = np.full((8, 3, 16, 16), 128, np.uint8), ["low_dose", "hair"]
    a, b, c = (corrupt_batch(batch, names, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert (a == b).all()
    assert (a != c).any()


def test_gaussian_noise_is_monai_s_to_the_last_bit():
    pixels = np.random.default_rng(0).random((2, 1, 9, 8), np.float32)
    expected = RandGaussianNoise(prob=1, std=0.1, sample_std=False).set_random_state(7)(pixels)
    ours = CORRUPTIONS.load("gaussian_noise")(sigma=0.1).distort(pixels, {"seed": 7})
    np.testing.assert_array_equal(ours, expected)
