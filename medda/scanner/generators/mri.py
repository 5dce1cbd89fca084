"""Effects of magnetic resonance imaging, on slices or volumes.

A volume is treated as a multi-slice acquisition: noise is drawn for every voxel, the bias field
is smooth in three dimensions, and k-space effects act within each slice, with one draw for all.
"""

from typing import ClassVar

import numpy as np
from pydantic import Field

from medda.scanner.corruption import (
    Corruption,
    Drawn,
    SeededCorruption,
    Slices,
    in_pixels,
    with_monai,
)

PHASE_AXES = {"rows": -2, "columns": -1}


def _planes(pixels: Slices) -> Slices:
    """Slices as MONAI's channels, which its k-space transforms treat one by one."""
    return pixels.reshape(-1, *pixels.shape[-2:])


def _draw_phase_axis(rng: np.random.Generator) -> str:
    return str(rng.choice(list(PHASE_AXES)))


def _weigh_lines(pixels: Slices, weights: np.ndarray, axis: int) -> Slices:
    """Multiply each phase-encoding line of k-space, and reconstruct the magnitude."""
    lines = np.fft.fft(np.moveaxis(pixels, axis, -1)) * weights.astype(np.complex64)
    return np.moveaxis(np.abs(np.fft.ifft(lines)), -1, axis)


class RicianNoise(SeededCorruption):
    """The magnitude of a complex signal with Gaussian noise: Rayleigh where there is no tissue."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"sigma": (0.02, 0.04, 0.07, 0.11, 0.16)}

    sigma: float = Field(ge=0, le=1)
    """Standard deviation of the real and of the imaginary noise, as a share of the range."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        return with_monai(
            "RandRicianNoise", pixels, drawn["seed"], prob=1, std=self.sigma, sample_std=False
        )


class BiasField(SeededCorruption):
    """Coil sensitivity varies slowly: the image is multiplied by the exponential of a cubic."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"coefficient": (0.15, 0.3, 0.45, 0.65, 0.9)}

    coefficient: float = Field(ge=0, le=2)
    """Bound on the cubic's Legendre coefficients."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        slices, _, rows, columns = pixels.shape
        ones = np.ones((1, rows, columns) if slices == 1 else (1, slices, rows, columns))
        bounds = -self.coefficient, self.coefficient
        field = with_monai("RandBiasField", ones, drawn["seed"], prob=1, coeff_range=bounds)
        biased = pixels * field.reshape(slices, 1, rows, columns)
        # A receiver sets its gain to the signal, so the brightest tissue does not saturate.
        return biased * (pixels.max() / (biased.max() or 1))


class Gibbs(Corruption):
    """A small acquisition matrix cuts off high frequencies, so sharp edges ring."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"kept": (0.6, 0.45, 0.33, 0.24, 0.16)}

    kept: float = Field(ge=0.05, le=1)
    """Radius of the sampled part of k-space, as a share of the highest frequency."""

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        # MONAI measures what is removed, along the diagonal.
        alpha = 1 - self.kept / np.sqrt(2)
        return np.abs(with_monai("GibbsNoise", _planes(pixels), alpha=alpha)).reshape(pixels.shape)


class Spikes(Corruption):
    """A spark corrupts one sample of k-space, which lays a plane wave over the whole slice."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"amplitude": (0.02, 0.04, 0.07, 0.11, 0.16)}

    amplitude: float = Field(gt=0, le=1)
    """Amplitude of each wave, as a share of the range."""
    count: int = Field(default=2, ge=1, le=20)
    """Number of spikes."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        waves = rng.uniform(12, 30, self.count) * np.exp(1j * rng.uniform(0, np.pi, self.count))
        return {"cycles": [[round(wave.real), round(wave.imag)] for wave in waves]}

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        shape = np.array(pixels.shape[-2:])
        places = [tuple(((shape // 2 + cycles) % shape).tolist()) for cycles in drawn["cycles"]]
        log_magnitudes = [float(np.log(self.amplitude * shape.prod()))] * len(places)
        spiked = with_monai(
            "KSpaceSpikeNoise", _planes(pixels), loc=places, k_intensity=log_magnitudes
        )
        return np.abs(spiked).reshape(pixels.shape)


class Motion(Corruption):
    """The patient shifts between lines of k-space; by the shift theorem their phases disagree."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"shift_percent": (0.3, 0.6, 1, 1.7, 2.8)}

    shift_percent: float = Field(ge=0, le=25)
    """Largest displacement along the phase-encoding axis, in percent of the shorter side."""
    movements: int = Field(default=8, ge=1, le=100)
    """Movements while the central half of k-space is acquired."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        shifts = self.shift_percent * rng.uniform(-1, 1, self.movements + 1)
        return {
            "phase_axis": _draw_phase_axis(rng),
            "times": np.sort(rng.uniform(0.25, 0.75, self.movements)).tolist(),
            "shifts_percent": shifts.tolist(),
        }

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        axis = PHASE_AXES[drawn["phase_axis"]]
        frequencies = np.fft.fftfreq(pixels.shape[axis])
        pose_of_line = np.searchsorted(drawn["times"], frequencies + 0.5)
        shifts = np.array(drawn["shifts_percent"])[pose_of_line] * in_pixels(1, pixels)
        # The centre of k-space fixes where the anatomy appears, so it is the reference.
        phases = np.exp(-2j * np.pi * frequencies * (shifts - shifts[0]))
        return _weigh_lines(pixels, phases, axis)


class Ghosting(Corruption):
    """Pulsation modulates the lines of k-space, which repeats the anatomy to either side."""

    modality: ClassVar = "mri"
    levels: ClassVar = {"intensity": (0.04, 0.08, 0.14, 0.22, 0.33)}

    intensity: float = Field(ge=0, le=1)
    """Brightness of each ghost, relative to the anatomy."""

    def draw(self, rng: np.random.Generator) -> Drawn:
        return {"phase_axis": _draw_phase_axis(rng), "period": int(rng.integers(3, 7))}

    def distort(self, pixels: Slices, drawn: Drawn) -> Slices:
        """A period of n lines puts the ghosts one nth of the field of view away."""
        axis = PHASE_AXES[drawn["phase_axis"]]
        lines = np.fft.fftfreq(pixels.shape[axis], 1 / pixels.shape[axis])
        weights = 1 + 2j * self.intensity * np.cos(2 * np.pi * lines / drawn["period"])
        return _weigh_lines(pixels, weights, axis)
