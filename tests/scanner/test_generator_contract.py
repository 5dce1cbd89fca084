"""What every registered generator promises."""

import json

import numpy as np
import pytest

from medda.data.phantom import Anatomy, draw_chest
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES
from medda.scanner.virtual import VirtualScanner

every_generator = pytest.mark.parametrize("name", list(CORRUPTIONS))


@pytest.fixture(scope="module")
def picture():
    rng = np.random.default_rng(0)
    chest = draw_chest(Anatomy.draw(rng), 0.2, 160, rng)[:, 8:-8]
    return np.stack([chest, 0.8 * chest, 0.7 * chest])[None].astype(np.float32)


@every_generator
@pytest.mark.parametrize("shape", [(1, 1, 33, 48), (1, 3, 48, 33), (4, 1, 32, 40), (1, 1, 2, 3)])
def test_shape_and_range_hold_and_the_input_is_untouched(name, shape):
    pixels = np.random.default_rng(0).random(shape, dtype=np.float32)
    before = pixels.copy()
    for severity in (1, 5):
        result = VirtualScanner(f"{name}:{severity}")(pixels, "case")
        assert (result.shape, result.dtype) == (shape, np.float32)
        assert 0 <= result.min() <= result.max() <= 1
    np.testing.assert_array_equal(pixels, before)


@every_generator
def test_equal_seeds_agree_and_a_draw_replays_from_json(name, picture):
    first, second = VirtualScanner(f"{name}:3", seed=5), VirtualScanner(f"{name}:3", seed=5)
    second(picture, "another case, met earlier")
    result = first(picture, "case")
    np.testing.assert_array_equal(second(picture, "case"), result)

    steps, draws = json.loads(json.dumps([first.steps, first.draw("case")]))
    np.testing.assert_array_equal(VirtualScanner(steps, seed=9).apply(picture, draws), result)


@pytest.mark.parametrize(
    "name", [name for name in CORRUPTIONS if VirtualScanner(f"{name}:1").draw("case") != [{}]]
)
def test_random_effects_differ_between_cases_and_seeds(name, picture):
    result = VirtualScanner(f"{name}:3")(picture, "case")
    others = [VirtualScanner(f"{name}:3")(picture, case) for case in "abc"]
    assert any((other != result).any() for other in others)
    reseeded = [VirtualScanner(f"{name}:3", seed)(picture, "case") for seed in (1, 2, 3)]
    assert any((other != result).any() for other in reseeded)


@every_generator
def test_distortion_grows_with_severity(name, picture):
    scanners = [VirtualScanner(f"{name}:{severity}") for severity in SEVERITIES]
    errors = [np.mean([(scan(picture, case) - picture) ** 2 for case in "ab"]) for scan in scanners]
    assert (np.diff([0, *errors]) > 0).all()


@every_generator
def test_grey_saved_as_rgb_is_treated_as_grey(name, picture):
    grey, scanner = picture[:, :1], VirtualScanner(f"{name}:2")
    expected = scanner(grey, "case").repeat(3, axis=1)
    np.testing.assert_array_equal(scanner(grey.repeat(3, axis=1), "case"), expected)


@pytest.mark.parametrize(
    "step",
    [
        "gaussian_noise:sigma=0", "blur:sigma_percent=0", "resolution:scale=1", "gamma:gamma=1",
        "contrast:factor=1", "scatter:ratio=0", "edge_enhancement:gain=0",
        "grid_lines:modulation=0", "markers:1,count=0", "rician_noise:sigma=0",
        "bias_field:coefficient=0", "motion:shift_percent=0", "ghosting:intensity=0",
        "illuminant:kelvin=6500", "vignette:corner_degrees=0", "hair:count=0",
    ],
)  # fmt: skip
def test_zero_strength_changes_nothing(step, picture):
    np.testing.assert_allclose(VirtualScanner(step)(picture, "case"), picture, atol=1e-5)


@every_generator
def test_the_manual_states_the_severities(name, request):
    manual = (request.config.rootpath / "docs/scanner-shift.md").read_text(encoding="utf-8")
    (row,) = (line for line in manual.splitlines() if line.startswith(f"| `{name}` |"))
    for parameter, values in CORRUPTIONS.load(name).levels.items():
        assert f"`{parameter}` {', '.join(map(str, values))}" in row
