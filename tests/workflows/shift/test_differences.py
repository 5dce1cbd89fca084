import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from medda.workflows.shift.acquisition import compare_tags, tag_table
from medda.workflows.shift.appearance import (
    MEASURES,
    glance_at,
    measure,
    per_patient,
    rank_differences,
    stack,
)
from tests.drift.simulated import picture


def site(seed, change=lambda image, rng: image):
    rng = np.random.default_rng(seed)
    images = [np.rint(255 * change(picture(rng), rng).clip(0, 1)) / 255 for _ in range(40)]
    appearances = list(measure(glance_at(one.reshape(1, -1, *one.shape[-2:])) for one in images))
    return per_patient(stack(appearances), np.arange(40))


def noisy(sigma):
    return lambda image, rng: image + sigma * rng.standard_normal(image.shape)


@pytest.mark.parametrize(
    ("change", "name", "word", "opposite"),
    [
        (lambda image, _: gaussian_filter(image, 1), "sharpness", "blurrier", "sharper"),
        (lambda image, _: gaussian_filter(image, 3), "sharpness", "blurrier", "sharper"),
        (noisy(0.03), "noise", "noisier", "less noisy"),
        (noisy(0.38), "noise", "noisier", "less noisy"),
        (lambda image, _: image**1.5, "intensity", "darker", "brighter"),
        (lambda image, _: image[:32, :32], "size", "smaller", "larger"),
        (lambda image, _: np.stack([image, image, image - 0.1]), "warmth", "redder", "bluer"),
    ],
)
def test_the_injected_change_is_named_first(change, name, word, opposite):
    clean, changed = site(0), site(1, change)
    ranked = rank_differences(clean, changed)
    # Red against grey is more colourful to just the same degree.
    leading = next(one for one in ranked if one.name != "saturation")
    assert (leading.name, leading.differs) == (name, True)
    assert word in leading.sentence
    backwards = (one for one in rank_differences(changed, clean) if one.name != "saturation")
    assert opposite in next(backwards).sentence


def test_nothing_is_named_between_alike_sites():
    assert not any(one.differs for one in rank_differences(site(0), site(1)))


def test_noise_is_reported_in_its_own_units_and_does_not_pass_for_sharpness():
    found = {one.name: one for one in rank_differences(site(0), site(1, noisy(0.05)))}
    assert found["noise"].target == pytest.approx(5, rel=0.05)
    assert not found["sharpness"].differs


def test_a_case_measures_the_same_among_others_as_alone():
    rng = np.random.default_rng(0)
    shapes = [(1, 3, 50, 70)] * 19 + [(9, 1, 130, 140)] * 3 + [(1, 1, 50, 70)]
    glances = [glance_at(rng.random(shape, dtype=np.float32)) for shape in shapes]
    for glance, together in zip(glances, measure(glances), strict=True):
        [alone] = measure([glance])
        np.testing.assert_array_equal(np.concatenate(together), np.concatenate(alone))


@pytest.mark.parametrize("shape", [(1, 1, 1, 2), (1, 3, 5, 900), (9, 1, 600, 520)])
def test_any_shape_gives_finite_measures(shape):
    [appearance] = measure([glance_at(np.random.default_rng(0).random(shape, dtype=np.float32))])
    assert all(np.isfinite(field).all() for field in appearance)
    assert np.exp(appearance.measures[list(MEASURES).index("shape")]) == pytest.approx(
        shape[3] / shape[2]
    )


def test_tags_are_compared_by_meaning():
    source = [{"Manufacturer": "Acme", "KVP": "120", "PixelSpacing": "0.14\\0.14"}] * 20
    target = [{"Manufacturer": "ACME ", "KVP": "120.0", "PixelSpacing": "0.2\\0.2"}] * 15
    target += [{"Manufacturer": "acme", "KVP": "?", "ViewPosition": "AP"}] * 5
    found = compare_tags(tag_table(source), tag_table(target))
    assert {tag.keyword: (tag.source, tag.target, tag.distance, tag.differs) for tag in found} == {
        "PixelSpacing": ("0.14", "0.2, not recorded 25%", 1, True),
        "Manufacturer": ("ACME 100%", "ACME 100%", 0, False),
        "KVP": ("120", "120, not recorded 25%", 0, False),
        "ViewPosition": ("not recorded", "AP 25%, not recorded 75%", None, False),
    }
    assert found[0].keyword == "PixelSpacing"
