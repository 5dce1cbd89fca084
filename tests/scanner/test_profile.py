import subprocess
import sys

import numpy as np
import pytest

from medda.errors import InputError
from medda.scanner.profile import PROFILES, ScannerSpec
from medda.scanner.virtual import VirtualScanner
from medda.settings import Settings

CHAIN = [{"name": "gamma", "gamma": 1.5}, {"name": "gaussian_noise", "sigma": 0.08}]
GREY = np.full((1, 1, 64, 64), 0.5, np.float32)


class Site(Settings):
    scanner: ScannerSpec


def test_every_way_of_writing_a_chain_gives_the_same_scanner(tmp_path):
    (tmp_path / "site.yaml").write_text("steps:\n- {name: gamma, gamma: 1.5}\n- gaussian_noise:1\n")
    (tmp_path / "BARE.YML").write_text("- gamma:2\n- {name: gaussian_noise, sigma: 8e-2}\n")
    spellings = [
        ["gamma:gamma=1.5", "gaussian_noise:sigma=0.08"],
        [" Gamma : 2", {"name": "GAUSSIAN_NOISE", "severity": 1}],
        ["gamma:5,gamma=1.5", "gaussian_noise:severity=1"],
        "gamma:2, gaussian_noise:1",
        tmp_path / "site.yaml",
        str(tmp_path / "BARE.YML"),
    ]
    assert [VirtualScanner(spec).steps for spec in spellings] == [CHAIN] * 6
    assert {VirtualScanner(spec).key for spec in spellings} == {VirtualScanner(CHAIN).key}


def test_the_key_tells_seed_order_and_strength_apart():
    scanners = [(CHAIN, 0), (CHAIN, 1), (CHAIN[::-1], 0), (["gamma:3", CHAIN[1]], 0)]
    assert len({VirtualScanner(*scanner).key for scanner in scanners}) == 4


def test_steps_apply_in_order_and_draw_independently():
    result = VirtualScanner(CHAIN)(GREY, "case")
    assert (result.mean(), result.std()) == pytest.approx((0.5**1.5, 0.08), abs=0.004)
    twice = VirtualScanner(["gaussian_noise:1"] * 2)(GREY, "case")
    assert twice.std() == pytest.approx(0.08 * np.sqrt(2), rel=0.04)


def test_data_that_fills_a_sliver_of_its_range_is_not_drowned():
    image = np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 1, 8, 8)
    scanner = VirtualScanner(CHAIN)
    np.testing.assert_allclose(16 * scanner(image / 16, "case"), scanner(image, "case"), atol=1e-6)


def test_a_saved_recipe_does_not_need_the_profile_file(tmp_path):
    profile = tmp_path / "site.yaml"
    profile.write_text("steps: [gamma:2, 'gaussian_noise:sigma=0.08']")
    saved = Site.model_validate({"scanner": "site.yaml"}, context={"folder": tmp_path}).model_dump()
    profile.unlink()
    assert VirtualScanner(Site.model_validate(saved).scanner).steps == CHAIN


@pytest.mark.parametrize("name", PROFILES)
def test_shipped_profiles_change_an_image(name):
    image = np.random.default_rng(0).random((1, 3, 48, 48), dtype=np.float32)
    assert np.abs(VirtualScanner(name.upper())(image, "case") - image).mean() > 0.01


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gausian_noise:2", "Did you mean 'gaussian_noise'"),
        ("xray_portabel", "Did you mean 'xray_portable'"),
        ("blur", "needs a severity from 1 to 5, as in blur:3, or a value for sigma_percent"),
        ("blur:6", "1, 2, 3, 4 or 5, not '6'"),
        ("gamma:1.5", "not '1.5'"),
        ("gamma:gamma=1,5", "decimals take a point"),
        ("blur:1,2", "severity twice"),
        ({"name": "blur", "severity": True}, "not 'True'"),
        ("gaussian_noise:sgima=0.1", "Did you mean 'sigma'"),
        ("gaussian_noise:sigma=25", "gaussian_noise: sigma: .* less than or equal to 1"),
        ("gaussian_noise:sigma=nan", "sigma: .* finite"),
        ("nowhere/site.yaml", "Cannot read the scanner profile nowhere/site.yaml"),
        ([], "at least 1"),
        ([{"severity": 2}], "name: Field required"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        VirtualScanner(spec)


@pytest.mark.parametrize("text", ["", "steps: [blurr:1]", "steps: [", "step: [blur:1]"])
def test_a_bad_profile_file_is_named(tmp_path, text):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(InputError, match=r"site\.yaml"):
        VirtualScanner(tmp_path / "site.yaml")


def test_a_spec_is_checked_without_heavy_imports():
    program = (
        "import sys; from medda.scanner.profile import PROFILES, parse_scanner;"
        "parse_scanner(list(PROFILES)); print({'torch', 'cv2', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
