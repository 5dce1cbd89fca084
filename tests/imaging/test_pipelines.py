from typing import get_args

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, get_track_meta
from monai.transforms import Compose, Flip, Lambdad, ScaleIntensityRangePercentiles
from numpy.testing import assert_allclose
from pydantic import ValidationError

import medda
from medda.errors import InputError
from medda.imaging import pipelines
from medda.imaging.scan import resize
from medda.imaging.settings import Modality, PipelineSettings, Preprocessing
from medda.imaging.steps import _percentiles
from medda.imaging.transforms import BinPixels, ResizeSquare, ScalePercentiles
from tests.imaging.writers import colour_picture, picture, write_raster

GREY = picture()[None] / np.float32(255)
COLOUR = colour_picture().transpose(2, 0, 1) / np.float32(255)


def pipeline(modality, **options):
    return pipelines.pipeline_for(Preprocessing(modality=modality, image_size=32, **options))


def framed(image, shade):
    return np.pad(image, [(0, 0), (9, 20), (30, 4)], constant_values=shade)


@pytest.mark.parametrize("modality", get_args(Modality))
@pytest.mark.parametrize("image", [GREY, COLOUR, GREY[:, :1], np.zeros_like(GREY)])
def test_any_image_gets_the_models_shape_and_is_itself_unchanged(modality, image):
    before = image.copy()
    result = pipeline(modality)(image)
    channels = Preprocessing(modality=modality, image_size=32).channels
    assert (result.shape, result.dtype) == ((channels, 32, 32), torch.float32)
    assert 0 <= result.min() <= result.max() <= 1
    assert (image == before).all()


@pytest.mark.parametrize("modality", get_args(Modality))
def test_grey_saved_as_rgb_is_treated_as_grey(modality):
    assert_allclose(pipeline(modality)(GREY.repeat(3, 0)), pipeline(modality)(GREY), atol=1e-6)


def test_pipelines_drop_into_a_users_compose(tmp_path):
    path, chest = write_raster(tmp_path / "a.png", picture()), pipelines.chest_xray(32)
    expected = chest(GREY)
    assert_allclose(Compose([medda.read_image, chest, Flip(1)])(path), expected.flip(2))
    assert_allclose(Lambdad("image", chest)({"image": MetaTensor(GREY)})["image"], expected)
    assert get_track_meta()


def test_channels_last_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="read_image"):
        ResizeSquare(32)(colour_picture())


def test_steps_agree_with_monai_and_torch():
    image = torch.rand(1, 90, 70, generator=torch.Generator().manual_seed(0))
    stock = ScaleIntensityRangePercentiles(0.5, 99.5, 0, 1, clip=True)
    assert_allclose(ScalePercentiles(0.5, 99.5)(image), stock(image), atol=1e-3)
    resized = torch.nn.functional.interpolate(image[None], 32, mode="bilinear", antialias=True)
    assert_allclose(ResizeSquare(32)(image), resized[0], atol=1e-5)


@pytest.mark.parametrize("modality", ["chest_xray", "mri", "neutral"])
def test_a_sliver_of_the_range_loses_no_depth(modality):
    assert_allclose(pipeline(modality)(0.5 + GREY / 256), pipeline(modality)(GREY), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 5, 11), (3, 90, 121)])
@pytest.mark.parametrize("ranks", [(0, 100), (0.5, 99.5), (20, 45), (60, 99)])
@pytest.mark.parametrize("levels", [7, 2**20])
def test_the_ends_of_the_scale_are_exactly_the_nearest_ranks(shape, ranks, levels):
    image = np.random.default_rng(0).integers(levels, size=shape).astype(np.float32)
    assert _percentiles(image, *ranks) == tuple(np.percentile(image, ranks, method="nearest"))


def test_a_hot_pixel_sets_no_scale():
    dim = GREY / 10
    dim[0, 0, 0] = 1
    assert_allclose(pipeline("chest_xray")(dim), pipeline("chest_xray")(GREY), atol=1e-5)


def test_equalisation_flattens_the_histogram():
    result = pipeline("chest_xray", equalise=True)(GREY**2)
    assert_allclose(np.quantile(result, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.04)


@pytest.mark.parametrize("shade", [0, 1])
def test_a_plain_border_is_cut_off_despite_a_marker(shade):
    bordered = framed(GREY, shade)
    bordered[0, 2:4, 2:4] = 0.5
    cropping, plain = pipeline("chest_xray", crop_border=True), pipeline("chest_xray")
    assert_allclose(cropping(bordered), plain(GREY))
    assert (plain(bordered) - plain(GREY)).abs().mean() > 0.1


def test_air_is_cut_off_despite_noise():
    head = 0.4 + GREY / 2
    in_air = framed(head, 0)
    in_air += (in_air == 0) * np.random.default_rng(0).rayleigh(0.02, in_air.shape)
    in_air[0, 1, 1] = 1
    uncropped = pipeline("mri", crop_foreground=False)
    assert_allclose(pipeline("mri")(in_air), uncropped(head))
    assert (uncropped(in_air) - uncropped(head)).abs().mean() > 0.1


def test_colour_constancy_removes_the_lamps_cast():
    under_warm_lamp = COLOUR * np.float32([0.6, 0.5, 0.3])[:, None, None]
    warm, white = pipeline("dermoscopy")(under_warm_lamp), pipeline("dermoscopy")(COLOUR / 2)
    assert_allclose(warm / warm.mean(), white / white.mean(), atol=1e-4)
    untouched = pipeline("dermoscopy", colour_constancy=False)(under_warm_lamp)
    assert_allclose(untouched, ResizeSquare(32)(under_warm_lamp))


def test_an_option_of_another_modality_is_refused():
    with pytest.raises(ValidationError, match="equalise belongs to the chest_xray pipeline"):
        PipelineSettings(modality="mri", equalise=True)


@pytest.mark.parametrize("modality", ["fundus", "ultrasound"])
def test_the_black_around_the_field_of_view_changes_nothing(modality):
    lit = 0.3 + 0.7 * COLOUR
    assert_allclose(pipeline(modality)(framed(lit, 0)), pipeline(modality)(lit), atol=1e-5)


def test_a_fundus_stays_round():
    rows, columns = np.ogrid[-30:30, -40:40]  # The camera has cut off its top and bottom.
    result = pipeline("fundus")(np.float32(rows**2 + columns**2 < 40**2)[None].repeat(3, 0))
    assert result[:, :3].max() < 0.1
    assert result[:, 16, 1:-1].min() > 0.9


def test_a_microscopes_lamp_changes_nothing():
    slide = np.pad(COLOUR, [(0, 0), (20, 20), (0, 0)], constant_values=1)
    lamp = np.float32([0.9, 0.8, 0.6])[:, None, None]
    assert_allclose(pipeline("microscopy")(slide * lamp), pipeline("microscopy")(slide), atol=1e-5)


def test_binning_averages_whole_blocks_about_the_centre():
    image = np.random.default_rng(0).random((3, 14, 22), np.float32)
    expected = image[:, 1:13, 1:21].reshape(3, 3, 4, 5, 4).mean(axis=(2, 4))
    assert_allclose(BinPixels(3)(image), expected, rtol=1e-6)


@pytest.mark.parametrize("modality", get_args(Modality))
def test_binning_changes_a_large_image_little_and_a_small_one_not_at_all(modality):
    binned, plain = pipeline(modality, binning=True), pipeline(modality)
    large, small = resize(COLOUR, 1030, 1301), resize(COLOUR, 511, 1301)
    assert 0 < (binned(large) - plain(large)).abs().mean() < 1 / 255
    assert torch.equal(binned(small), plain(small))


@pytest.mark.parametrize(
    ("modality", "options"),
    [
        ("chest_xray", {"crop_border": True}),
        *((one, {}) for one in ("mri", "fundus", "ultrasound")),
    ],
)
def test_small_anatomy_on_a_large_detector_is_not_binned(modality, options):
    image = np.pad(0.5 + resize(GREY, 300, 300) / 2, [(0, 0), (400, 400), (400, 400)])
    binned, plain = (pipeline(modality, binning=one, **options)(image) for one in (True, False))
    assert torch.equal(binned, plain)
