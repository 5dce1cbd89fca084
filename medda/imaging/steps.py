"""What is done to an image of each modality, on one channels × rows × columns array.

They need neither torch nor MONAI, which take longer to load than an image takes to score.
"""

from abc import ABC, abstractmethod
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from medda.errors import InputError
from medda.imaging.scan import luma, resize_square
from medda.imaging.settings import Preprocessing

if TYPE_CHECKING:
    import torch

_SAMPLED_SIDE = 256
_SUBSET_STEP = 11
_LEAST_BINNED_SIDE = 256
_BINNING_HEADROOM = 2  # Times the final size. With less, the blocks would alias.


class ImageTransform(ABC):
    """A deterministic step that never alters its input."""

    def __call__(self, data: "np.ndarray | torch.Tensor") -> "torch.Tensor":
        import torch

        image = np.asarray(data.numpy(force=True) if torch.is_tensor(data) else data, np.float32)
        if image.ndim != 3 or len(image) not in (1, 3):
            raise InputError(
                f"A pipeline takes one image of 1 or 3 channels × rows × columns, not shape "
                f"{image.shape}. Load it with medda.read_image."
            )
        return torch.from_numpy(np.require(self.apply(image), np.float32, ["C", "W"]))

    @abstractmethod
    def apply(self, image: np.ndarray) -> np.ndarray: ...

    def consume(self, image: np.ndarray) -> np.ndarray:
        """`apply`, to an image that may be overwritten."""
        return self.apply(image)


class SetChannels(ImageTransform):
    """Make colour grey by its luma, or repeat grey in three channels."""

    def __init__(self, count: int) -> None:
        self.count = count

    def apply(self, image: np.ndarray) -> np.ndarray:
        if len(image) == self.count:
            return image
        return luma(image)[None] if self.count == 1 else image.repeat(self.count, axis=0)


class ScalePercentiles(ImageTransform):
    """Map two percentiles to 0 and 1 and clip, so that markers and dead pixels set no scale."""

    def __init__(self, lower: float, upper: float) -> None:
        self.lower, self.upper = lower, upper

    def apply(self, image: np.ndarray) -> np.ndarray:
        return self.consume(image.copy())

    def consume(self, image: np.ndarray) -> np.ndarray:
        low, high = _percentiles(image, self.lower, self.upper)
        if low == high:  # Almost all of it is background.
            low, high = float(image.min()), float(image.max())
        image -= low
        image /= (high - low) or 1
        return image.clip(0, 1, out=image)


class Equalise(ImageTransform):
    """Flatten the histogram of an image in 0 to 1, with MONAI's `equalize_hist`."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        from monai.transforms.utils import equalize_hist

        return equalize_hist(image, num_bins=256, min=0, max=1)


class ShadesOfGrey(ImageTransform):
    """Colour constancy (Finlayson and Trezzi, 2004) for an image in 0 to 1.

    The lamp's colour is estimated as each channel's Minkowski mean of order 6, and divided out.
    """

    def apply(self, image: np.ndarray) -> np.ndarray:
        squares = np.square(_sample(image))
        lamp = (squares * squares * squares).mean(axis=(1, 2), keepdims=True) ** (1 / 6)
        white = np.sqrt(np.square(lamp).mean())
        balanced = image * (white / np.maximum(lamp, 1e-6))
        return balanced.clip(0, 1, out=balanced)


class CropPlainBorder(ImageTransform):
    """Cut off margins of one shade, black or white, even with a small marker in them."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        low, high = _percentiles(image, 0.5, 99.5)
        grey = luma(image)

        def varied(axis: int) -> np.ndarray:
            dark, bright = np.percentile(grey, (5, 95), axis=axis)
            return bright - dark > 0.03 * (high - low)

        return image[:, extent(varied(axis=1)), extent(varied(axis=0))]


class CropAir(ImageTransform):
    """Cut to the box around the anatomy. Stray bright pixels in the air do not widen it."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        low, high = _percentiles(image, 0.5, 99.5)
        tissue = luma(image) > low + 0.15 * (high - low)
        return image[:, extent(tissue.mean(axis=1) > 0.03), extent(tissue.mean(axis=0) > 0.03)]


class CropFieldOfView(ImageTransform):
    """Cut off the black around a lens's or a probe's view. Dim tissue and dark fluid stay."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        low, high = _percentiles(image, 0.5, 99.5)
        lit = image.max(axis=0) > min(low, 0.05 * high) + 0.05 * high
        return image[:, extent(lit.mean(axis=1) > 0.05), extent(lit.mean(axis=0) > 0.05)]


class PadSquare(ImageTransform):
    """Add black on both sides of the shorter axis, so that resizing keeps shapes."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        missing = (max(image.shape[1:]) - side for side in image.shape[1:])
        return np.pad(image, [(0, 0), *((gap // 2, gap - gap // 2) for gap in missing)])


class WhiteBackground(ImageTransform):
    """Divide out the lamp of a bright-field image, taken as each channel's 95th percentile.

    A channel is at most doubled, so a field with no empty slide, or a dark one, keeps its colours.
    """

    def apply(self, image: np.ndarray) -> np.ndarray:
        lamp = np.percentile(_sample(image), 95, axis=(1, 2), keepdims=True)
        return (image / np.maximum(lamp, 0.5)).clip(0, 1)


class BinPixels(ImageTransform):
    """Average the largest square blocks that leave no side under `least_side`."""

    def __init__(self, least_side: int) -> None:
        self.least_side = least_side

    def apply(self, image: np.ndarray) -> np.ndarray:
        block = min(image.shape[1:]) // self.least_side
        if block < 2:
            return image
        (rows, top), (columns, left) = ((n // block, n % block // 2) for n in image.shape[1:])
        whole_blocks = image[:, top : top + rows * block, left : left + columns * block]
        lines = whole_blocks.reshape(len(image), rows, block, -1).sum(axis=2)
        # NumPy is slow to sum along a short last axis.
        return reduce(np.add, (lines[..., column::block] for column in range(block))) / block**2


class ResizeSquare(ImageTransform):
    """Stretch to `side` × `side`, bilinear and antialiased."""

    def __init__(self, side: int) -> None:
        self.side = side

    def apply(self, image: np.ndarray) -> np.ndarray:
        return resize_square(image, self.side)


def steps_for(settings: Preprocessing) -> list[ImageTransform]:
    if own := settings.own:
        from medda.imaging.framing import Frame

        return [Frame(own), PadSquare(), SetChannels(own.channels)]
    grey, colour = SetChannels(1), SetChannels(3)
    scale, resize = ScalePercentiles(0.5, 99.5), ResizeSquare(settings.image_size)
    least_side = max(_LEAST_BINNED_SIDE, _BINNING_HEADROOM * settings.image_size)
    binning = [BinPixels(least_side)] if settings.binning else []  # Never before a crop.
    match settings.modality:
        case "chest_xray":
            crop = [CropPlainBorder()] if settings.crop_border else []
            equalise = [Equalise()] if settings.equalise else []
            return [grey, *crop, *binning, scale, resize, *equalise]
        case "dermoscopy":
            constancy = [ShadesOfGrey()] if settings.colour_constancy else []
            return [*binning, *constancy, resize, colour]
        case "mri" if not settings.crop_foreground:
            return [grey, *binning, scale, resize]
        case "mri" | "ct":
            return [grey, CropAir(), *binning, scale, resize]
        case "fundus":
            return [CropFieldOfView(), *binning, PadSquare(), resize, colour]
        case "ultrasound":
            return [grey, CropFieldOfView(), *binning, scale, resize]
        case "microscopy":
            return [*binning, WhiteBackground(), resize, colour]
        case "neutral":
            return [*binning, ScalePercentiles(0.1, 99.9), resize, colour]


def prepare(image: np.ndarray, steps: list[ImageTransform]) -> np.ndarray:
    """The image may be overwritten: each copy of a large one would crowd the processor's cache."""
    for step in steps:
        image = step.consume(np.require(image, np.float32, ["C", "W"]))
    return np.ascontiguousarray(image, np.float32)


def _sample(image: np.ndarray) -> np.ndarray:
    """A regular grid of pixels: enough for statistics, whatever the image's size."""
    row_step, column_step = (max(1, side // _SAMPLED_SIDE) for side in image.shape[1:])
    return image[:, ::row_step, ::column_step]


def _percentiles(image: np.ndarray, lower: float, upper: float) -> tuple[float, float]:
    """The nearest values. Only the two ends are sorted: a subset's ranks bound the whole's."""
    values = _sample(image).ravel()
    last = len(values) - 1
    below, above = round(last * lower / 100), last - round(last * upper / 100)
    subset = np.sort(values[:: min(_SUBSET_STEP, len(values) // (max(below, above) + 1))])
    dark, bright = values[~(values > subset[below])], values[~(values < subset[~above])]
    return float(np.sort(dark)[below]), float(np.sort(bright)[~above])


def extent(wanted: np.ndarray) -> slice:
    """From the first wanted line to the last; everything if fewer than two are."""
    lines = np.flatnonzero(wanted)
    return slice(lines[0], lines[-1] + 1) if len(lines) > 1 else slice(None)
