"""Array operations that pipelines and thumbnails share."""

import numpy as np
from PIL import Image


def luma(image: np.ndarray) -> np.ndarray:
    """The brightness (ITU-R BT.601) of a channels × rows × columns image, as rows × columns."""
    if len(image) == 1:
        return image[0]
    red, green, blue = image
    return green + 0.299 * (red - green) + 0.114 * (blue - green)  # Exact for grey saved as RGB.


def widen_faint(pixels: np.ndarray) -> np.ndarray:
    """Stretch pixels that fill under a sixteenth of 0 to 1, as DICOM without a window often does.

    Rounding to 8 bits would flatten them, and any simulated noise would drown them.
    """
    low, high = pixels.min(), pixels.max()
    return (pixels - low) / (high - low) if 0 < high - low < 1 / 16 else pixels


def resize_square(image: np.ndarray, side: int) -> np.ndarray:
    """Stretch each float32 channel to `side` × `side`, bilinear and antialiased."""
    if image.shape[1:] == (side, side):
        return image
    # Pillow, unlike torch, starts no threads of its own beneath the decoding threads.
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in image)
    return np.stack([np.asarray(p.resize((side, side), Image.Resampling.BILINEAR)) for p in planes])
