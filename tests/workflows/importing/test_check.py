"""The makers' preprocessing is repeated exactly, and `--check` finds the setting that is not."""

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageOps
from torchvision import transforms as T

import medda
from medda import InputError
from tests.workflows.importing import makers
from tests.workflows.importing.makers import IMAGENET, batch, probabilities

BICUBIC = T.InterpolationMode.BICUBIC


def steps(*framing, normalise=IMAGENET):
    return T.Compose([*framing, T.ToTensor(), normalise])


def padded(image):
    return ImageOps.pad(image, (max(image.size),) * 2, centering=(0.4999, 0.4999))


def as_opencv(image):
    return cv2.resize(np.ascontiguousarray(np.asarray(image)[..., ::-1]), (32, 32))


@pytest.mark.parametrize(
    ("theirs", "options"),
    [
        (steps(T.Resize(32), T.CenterCrop(32)), {"resize": "crop"}),
        (
            steps(T.Resize(37, BICUBIC), T.CenterCrop(32)),
            {"resize": "crop", "resize_to": 37, "interpolation": "bicubic"},
        ),
        (steps(T.Resize((39, 39)), T.CenterCrop(32)), {"resize_to": 39}),
        (T.Compose([T.ToTensor(), T.Resize((32, 32)), IMAGENET]), {"float_resize": True}),
        (steps(padded, T.Resize(32)), {"resize": "pad"}),
        (steps(T.Resize((33, 48))), {"image_size": "33x48"}),
        (steps(as_opencv), {"interpolation": "opencv_linear", "bgr": True}),
        (
            steps(T.Resize((32, 32)), normalise=T.Normalize(120 / 255, 60 / 255)),
            {"scaling": "byte", "mean": 120, "std": "60"},
        ),
    ],
)
def test_their_steps_are_repeated(theirs, options, resnet, photos, imported, scores):
    own = probabilities(resnet, batch(photos, theirs))
    assert_allclose(scores(imported(resnet, **options)), own, atol=1e-4)


def test_a_large_jpeg_is_decoded_whole(resnet, photos, imported, fresh):
    Image.open(photos[0]).resize((1100, 1030), 0).save(path := fresh(".jpg"))
    found = medda.predict(imported(resnet), path)["prob_PNEUMONIA"]
    assert_allclose(found, probabilities(resnet, batch([path])), atol=1e-5)


@pytest.fixture
def checked(resnet, photos, imported, fresh):
    def run(theirs=makers.USUAL, written=lambda scores: scores, **options):
        own = written(probabilities(resnet, batch(photos, theirs)))
        return imported(resnet, check=makers.write_scores(fresh(".csv"), photos, own), **options)

    return run


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"mean": 0.5}, "--mean 0.485,0.456,0.406"),
        ({"resize": "crop"}, "--resize stretch"),
        ({"classes": "PNEUMONIA,NORMAL"}, "--classes NORMAL,PNEUMONIA"),
        ({"theirs": steps(T.Resize(36), T.CenterCrop(32))}, "--resize crop --resize-to 36"),
    ],
)
def test_a_wrong_setting_is_refused_and_named(options, remedy, checked, tmp_path):
    with pytest.raises(InputError, match=f"it is reproduced with {remedy}\n"):
        checked(**options)
    assert [path.suffix for path in tmp_path.iterdir()] == [".csv"]


def test_a_mean_of_their_own_images_is_found(checked):
    with pytest.raises(
        InputError, match=r"reproduced with --mean 0\.(42|419)\d* --std 0\.(27|269)"
    ):
        checked(steps(T.Resize((32, 32)), normalise=T.Normalize(0.42, 0.27)), mean=0.45, std=0.25)


def test_rounded_scores_pass_and_are_recorded(checked):
    record = checked(written=lambda scores: scores.astype(float).round(2)).card.imported
    assert record.checked_images == 6
    assert 0 < record.largest_difference <= 0.0051


def test_logits_are_no_probabilities(checked):
    with pytest.raises(InputError, match="no probability between 0 and 1"):
        checked(written=lambda scores: np.log(scores / (1 - scores)))


def test_a_missing_image_is_named(resnet, imported):
    with pytest.raises(InputError, match="row 2: there is no image at 'gone"):
        imported(resnet, check=pd.DataFrame({"path": ["gone.png"], "prob_PNEUMONIA": [0.5]}))


def test_reports_say_whether_it_was_checked(checked, resnet, imported, sites, fresh):
    for model, words in (
        (checked(), "predictions for 6 images"),
        (imported(resnet), "NOT checked"),
    ):
        medda.evaluate(model, sites.target, out=(out := fresh()))
        page = (out / "report.html").read_text()
        assert words in page
        assert "validation data" not in page
