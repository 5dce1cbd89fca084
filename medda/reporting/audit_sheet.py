"""`contact_sheet.html`: a sample of the images as the network receives them."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from medda.reporting.page import render_page


class SheetRow(NamedTuple):
    title: str
    drawn_from: int
    images: np.ndarray
    """uint8: images × channels × rows × columns."""


def contact_sheet_page(rows: Sequence[SheetRow], modality: str) -> str:
    return render_page(
        "audit_sheet.html",
        title="Contact sheet",
        subtitle=f"What the model will see, through the {modality} pipeline",
        rows=[(row, [_inline(image) for image in row.images]) for row in rows],
    )


def _inline(image: np.ndarray) -> str:
    png = BytesIO()
    Image.fromarray(np.moveaxis(image, 0, -1).squeeze()).save(png, "PNG")
    return "data:image/png;base64," + b64encode(png.getvalue()).decode()
