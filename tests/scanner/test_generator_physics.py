"""Each generator against what theory says of its effect."""

import numpy as np
import pytest
from scipy import stats

from medda.scanner.generators.xray import ATTENUATION
from medda.scanner.virtual import VirtualScanner

SIDE = 200
RAMP = np.tile(np.linspace(0, 1, 256), (16, 1))


def scan(step, image):
    """Corrupt a plane, or channels × rows × columns."""
    pixels = image.reshape(1, -1, *image.shape[-2:]).astype(np.float32)
    return VirtualScanner(step)(pixels, "case").reshape(image.shape)


def drawn(step):
    return VirtualScanner(step).draw("case")[0]


def flat(value):
    return np.full((SIDE, SIDE), value)


def point(side=SIDE):
    image = np.zeros((side, side))
    image[side // 2, side // 2] = 1
    return image


def edge(low, high):
    return np.where(np.arange(SIDE) < SIDE // 2, low, flat(high))


@pytest.mark.parametrize(("severity", "sigma"), list(enumerate([0.08, 0.12, 0.18, 0.26, 0.38], 1)))
def test_gaussian_noise_has_imagenet_c_levels(severity, sigma):
    noisy = scan(f"gaussian_noise:{severity}", flat(0.5))
    # Clipping leaves the quartiles alone.
    assert stats.iqr(noisy, scale="normal") == pytest.approx(sigma, rel=0.03)
    assert noisy.mean() == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize("side", [100, 1000])
def test_blur_spreads_a_point_by_the_same_share_at_any_resolution(side):
    profile = scan("blur:sigma_percent=2", point(side)).sum(axis=0)
    assert profile.sum() == pytest.approx(1, abs=1e-3)
    spread = np.sqrt(profile @ (np.arange(side) - side // 2) ** 2)
    assert spread == pytest.approx(0.02 * side, rel=0.02)


def test_blur_does_not_darken_the_borders():
    np.testing.assert_allclose(scan("blur:5", flat(0.7)), 0.7, atol=1e-5)


def test_resolution_loss_averages_fine_stripes_and_keeps_coarse_ones():
    fine = flat(1.0) * (np.arange(SIDE) % 2)
    np.testing.assert_allclose(scan("resolution:scale=0.25", fine), 0.5, atol=1e-5)
    assert np.ptp(scan("resolution:scale=0.25", edge(0, 1))) == pytest.approx(1)


def test_jpeg_leaves_steps_between_blocks_of_eight():
    steps = np.abs(np.diff(scan("jpeg:5", RAMP)[0]))
    assert set(np.flatnonzero(steps > 0.01) % 8) == {7}


def test_gamma_is_a_power_law_on_the_fixed_range():
    np.testing.assert_allclose(scan("gamma:gamma=1.5", RAMP / 2), (RAMP / 2) ** 1.5, atol=1e-6)


def test_contrast_scales_about_the_mean():
    np.testing.assert_allclose(scan("contrast:factor=0.5", edge(0.2, 0.6)), edge(0.3, 0.5), 1e-5)


@pytest.mark.parametrize("bits", [2, 5])
def test_bit_depth_leaves_that_many_levels(bits):
    assert len(np.unique(scan(f"bit_depth:bits={bits}", RAMP))) == 2**bits


@pytest.mark.parametrize("photons", [500, 2000, 8000])
@pytest.mark.parametrize("density", [0.2, 0.7])
def test_low_dose_variance_is_inverse_to_the_photons_that_arrive(photons, density):
    arrived = photons * np.exp(-ATTENUATION * density)
    noisy = scan(f"low_dose:photons={photons}", flat(density))
    assert noisy.var() == pytest.approx(1 / (ATTENUATION**2 * arrived), rel=0.05)


def test_scatter_divides_small_detail_contrast_by_one_plus_the_ratio():
    image = flat(0.3)
    image[100, 100] = 0.8
    before, after = (np.exp(-ATTENUATION * x) for x in (image, scan("scatter:ratio=2", image)))
    assert np.ptp(after) == pytest.approx(np.ptp(before) / 3, rel=0.01)
    assert after.mean() == pytest.approx(before.mean(), rel=1e-3)


def test_tone_curve_keeps_order_and_ends_and_is_steepest_at_its_centre():
    curve = scan("tone_curve:steepness=8,centre=0.3", RAMP)[0]
    assert (curve[0], curve[-1]) == pytest.approx((0, 1), abs=1e-6)
    assert (np.diff(curve) > 0).all()
    assert np.diff(curve).argmax() / 255 == pytest.approx(0.3, abs=0.01)


def test_edge_enhancement_overshoots_by_half_the_gain_beside_the_edge_only():
    row = scan("edge_enhancement:gain=1,sigma_percent=4", edge(0.3, 0.7))[0]
    assert (row[99], row[100]) == pytest.approx((0.1, 0.9), abs=0.015)
    assert (row[0], row[-1]) == pytest.approx((0.3, 0.7), abs=1e-4)


def test_grid_lines_modulate_transmission_at_their_frequency():
    transmitted = np.exp(-ATTENUATION * scan("grid_lines:modulation=0.2,lines=25", flat(0.5)))
    spectrum = np.abs(np.fft.rfft(transmitted[0]))
    assert 2 * spectrum[25] / spectrum[0] == pytest.approx(0.2, rel=1e-3)
    assert np.ptp(transmitted, axis=0).max() == 0


def test_collimation_whitens_the_drawn_borders_and_nothing_else():
    result = scan("collimation:4", flat(0.5))
    top, bottom, left, right = np.array(drawn("collimation:4")["borders_percent"]) / 100
    assert set(np.unique(result)) == {0.5, 1}
    exposed = (1 - top - bottom) * (1 - left - right)
    assert (result == 0.5).mean() == pytest.approx(exposed, abs=0.005)


def test_a_marker_is_white_and_in_the_drawn_corner():
    result = scan("markers:1,height_percent=10", flat(0.25))
    rows, columns = np.nonzero(result > 0.25)
    (corner,) = drawn("markers:1")["corners"]
    assert result.max() > 0.95
    assert set(rows < SIDE / 2) == {"top" in corner}
    assert set(columns < SIDE / 2) == {"left" in corner}


def test_rician_noise_is_rayleigh_in_air_and_rice_in_tissue_in_every_slice():
    volume = np.stack([edge(0, 0.3)] * 3)[:, None].astype(np.float32)
    noisy = VirtualScanner("rician_noise:sigma=0.1")(volume, "case")
    air, tissue = noisy[..., :100].ravel(), noisy[..., 100:].ravel()
    assert stats.kstest(air, stats.rayleigh(scale=0.1).cdf).statistic < 0.01
    assert stats.kstest(tissue, stats.rice(3, scale=0.1).cdf).statistic < 0.01
    assert abs(np.corrcoef(noisy[0, ..., :100].ravel(), noisy[1, ..., :100].ravel())[0, 1]) < 0.03


def test_bias_field_is_multiplicative_and_its_logarithm_cubic_along_all_three_axes():
    scanner, volume = VirtualScanner("bias_field:2"), np.full((8, 1, 9, 10), 0.1, np.float32)
    biased = scanner(volume, "case")
    np.testing.assert_allclose(scanner(volume / 2, "case"), biased / 2, rtol=1e-5)
    for axis in (0, 2, 3):
        assert np.abs(np.diff(np.log(biased), axis=axis)).max() > 0.01
        np.testing.assert_allclose(np.diff(np.log(biased), 4, axis=axis), 0, atol=1e-4)


def test_gibbs_overshoots_an_edge_by_nine_percent_and_empties_outer_k_space():
    row = scan("gibbs:kept=0.2", edge(0.25, 0.75))[0]
    assert (row.max() - 0.75) / 0.5 == pytest.approx(0.09, abs=0.01)
    spectrum = np.abs(np.fft.rfft(row))
    assert spectrum[19] > 0.5
    assert spectrum[22:].max() < 1e-3


def test_a_spike_is_a_plane_wave_of_the_drawn_frequency():
    step = "spikes:amplitude=0.1,count=1"
    ((down, across),) = drawn(step)["cycles"]
    wave = scan(step, flat(0.5)) - 0.5
    assert np.abs(np.fft.fft2(wave))[down, across] == pytest.approx(0.1 * SIDE**2 / 2, rel=1e-3)
    assert wave.max() == pytest.approx(0.1, rel=0.01)


def test_motion_conserves_energy_and_smears_along_the_phase_axis_only():
    moved = scan("motion:5", point())
    assert (moved**2).sum() == pytest.approx(1, rel=1e-4)
    assert moved.max() < 0.9
    line = moved[:, 100] if drawn("motion:5")["phase_axis"] == "rows" else moved[100]
    assert line.sum() == pytest.approx(moved.sum())


@pytest.mark.parametrize(("phase_axis", "axis"), [("rows", 0), ("columns", 1)])
@pytest.mark.parametrize("period", [3, 4, 6])
def test_ghosts_lie_a_field_of_view_over_the_period_away(phase_axis, axis, period):
    image, draws = point(120), [{"phase_axis": phase_axis, "period": period}]
    volume = np.stack([image, image / 2])[:, None]
    result = VirtualScanner("ghosting:intensity=0.2").apply(volume, draws)[:, 0]
    ghosts = np.roll(image, 120 // period, axis) + np.roll(image, -120 // period, axis)
    expected = image + 0.2 * ghosts
    np.testing.assert_allclose(result, [expected, expected / 2], atol=1e-5)


def test_a_warm_lamp_adds_red_and_a_cold_one_blue():
    skin = np.stack([flat(0.6), flat(0.5), flat(0.4)])
    red, green, blue = (scan("illuminant:kelvin=3000", skin) / skin)[:, 0, 0]
    assert red > green > blue
    red, green, blue = (scan("illuminant:kelvin=10000", skin) / skin)[:, 0, 0]
    assert red < green < blue


def test_vignette_follows_the_cosine_fourth_law_in_linear_light():
    light = scan("vignette:corner_degrees=45", flat(1.0)) ** 2.2
    assert (light[100, 100], light[0, 0]) == pytest.approx((1, 0.25), abs=0.005)


def test_defocus_turns_a_point_into_an_even_disc():
    disc = scan("defocus:radius_percent=5", point())
    radius = np.hypot(*(np.indices(disc.shape) - 100))
    np.testing.assert_allclose(disc[radius < 9], 1 / (np.pi * 10**2), rtol=0.02)
    assert disc[radius > 11].max() < 1e-6


def test_hair_is_dark_and_thin():
    hairy = scan("hair:2", flat(0.8))
    assert hairy.max() == pytest.approx(0.8)
    assert hairy.min() < 0.4
    assert 0.005 < (hairy < 0.7).mean() < 0.08
