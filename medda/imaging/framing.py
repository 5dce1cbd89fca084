"""Bringing an image to an imported model's size, to the grey level as its makers' library does."""

import numpy as np
from PIL import Image

from medda.imaging.in_memory import has_8_bits
from medda.imaging.scan import luma, quantise, stretch
from medda.imaging.settings import OwnPreprocessing
from medda.imaging.steps import ImageTransform

Size = tuple[int, int]


class Frame(ImageTransform):
    """Scale and resize, then cut or pad to the rows and columns that the network takes."""

    def __init__(self, own: OwnPreprocessing) -> None:
        self.own = own

    def apply(self, image: np.ndarray) -> np.ndarray:
        own = self.own
        image = image.swapaxes(1, 2) if own.transpose else image
        if len(image) > own.channels:  # Pillow rounds grey to 8 bits.
            grey = luma(image)[None]
            image = quantise(grey) / np.float32(255) if has_8_bits(image) else grey
        if own.scaling == "minmax":
            image = stretch(image.copy())
        if own.interpolation == "torchxrayvision" and own.resize == "crop":  # It crops first.
            side = min(image.shape[1:])
            top, left = (length // 2 - side // 2 for length in image.shape[1:])
            image = image[:, top : top + side, left : left + side]
        elif own.resize == "pad":
            image = _padded(image, _enclosing(image.shape[1:], own.image_size))
        size = self._resized_size(*image.shape[1:])
        planes = [_resize(plane, size, own) for plane in image]
        image, (rows, columns) = _padded(np.stack(planes), own.image_size), own.image_size
        top, left = map(own.crop_start, np.subtract(image.shape[1:], own.image_size))
        return image[:, top : top + rows, left : left + columns]

    def _resized_size(self, rows: int, columns: int) -> Size:
        own = self.own
        if own.resize != "crop":
            return (own.resize_to, own.resize_to) if own.resize_to else own.image_size
        if own.resize_to:
            wanted, given = own.resize_to, min(rows, columns)
        else:
            pairs = zip(own.image_size, (rows, columns), strict=True)
            wanted, given = max(pairs, key=lambda pair: pair[0] / pair[1])
        return wanted * rows // given, wanted * columns // given


def _enclosing(size: tuple[int, ...], proportions: Size) -> Size:
    scale = max(np.divide(size, proportions))
    return round(scale * proportions[0]), round(scale * proportions[1])


def _padded(image: np.ndarray, size: Size) -> np.ndarray:
    gaps = np.subtract(size, image.shape[1:]).clip(0)
    return np.pad(image, [(0, 0), *((gap // 2, gap - gap // 2) for gap in gaps)])


def _resize(plane: np.ndarray, size: Size, own: OwnPreprocessing) -> np.ndarray:
    interpolation = own.interpolation
    if plane.shape == size:
        return plane
    if interpolation == "torchxrayvision":
        return _as_scikit_image(plane - 0.5, size) + 0.5
    if interpolation == "area":
        import torch

        return torch.nn.functional.adaptive_avg_pool2d(torch.tensor(plane)[None], size)[0].numpy()
    is_whole = has_8_bits(plane) and not own.is_unrounded  # Then each pass is rounded.
    given = np.ascontiguousarray(quantise(plane) if is_whole else plane)
    library, _, kind = interpolation.upper().rpartition("_")
    if library == "TORCH":
        import torch
        from torchvision.transforms import InterpolationMode
        from torchvision.transforms.v2.functional import resize

        resized = resize(torch.tensor(given)[None], [*size], InterpolationMode[kind])[0].numpy()
    elif library == "OPENCV":
        import cv2

        resized = cv2.resize(given, size[::-1], interpolation=getattr(cv2, f"INTER_{kind}"))
    else:
        resized = np.asarray(Image.fromarray(given).resize(size[::-1], Image.Resampling[kind]))
    return resized / np.float32(255) if is_whole else resized.clip(0, 1)


def _as_scikit_image(plane: np.ndarray, size: Size) -> np.ndarray:
    """Its `resize` with constant edges: a Gaussian against aliasing, then linear sampling."""
    from scipy import ndimage

    factors = np.divide(plane.shape, size)
    smooth = ndimage.gaussian_filter(plane, ((factors - 1) / 2).clip(0), mode="constant")
    return ndimage.zoom(smooth, 1 / factors, order=1, mode="grid-constant", grid_mode=True)
