"""Distinct smooth pictures, and copies of them as a dataset's compilers make them."""

from io import BytesIO

import numpy as np
from PIL import Image


def picture(seed, side=96):
    coarse = np.random.default_rng(seed).integers(20, 235, (12, 12), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def recompressed(image, side=70):
    jpeg = BytesIO()
    image.resize((side, side)).save(jpeg, "JPEG", quality=60)
    return Image.open(jpeg)
