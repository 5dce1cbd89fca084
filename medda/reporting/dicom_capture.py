"""A result as a DICOM secondary capture, for the many viewers that show no structured report."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from medda.imaging.dicom_tags import read_header
from medda.imaging.refs import ImageRef
from medda.reporting.dicom_sr import RESEARCH_USE, SERIES_NUMBER, file_under, hd, series_attributes
from medda.runs.card import ModelCard

SIDE, MARGIN = 512, 12
HEAT_OPACITY = 0.45
LARGE, SMALL = 26, 15
WHITE, YELLOW = "#ffffff", "#f0e442"


def secondary_capture(
    ref: ImageRef,
    card: ModelCard,
    probabilities: np.ndarray,
    prediction: ArrayLike,
    image: np.ndarray,
    heat: np.ndarray | None,
) -> hd.sc.SCImage:
    """`image` is what the network saw, uint8 channels × size × size; `heat` lies over it."""
    source = read_header(ref.files[0])
    lines = _caption(card, probabilities, prediction, has_heat=heat is not None)
    capture = hd.sc.SCImage(
        np.asarray(_with_caption(_overlaid(image, heat), lines)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=source.StudyInstanceUID,
        series_number=SERIES_NUMBER + 1,
        **series_attributes(card),
    )
    # highdicom insists on an orientation, and a wrong one would mark the wrong side as left.
    capture.PatientOrientation, capture.Laterality = [], ""
    capture.ConversionType = "WSD"
    capture.SecondaryCaptureDeviceManufacturer = "medda"
    capture.ImageComments = "\n".join(text for text, _, _ in lines)
    capture.SourceImageSequence = hd.ReferencedImageSequence([source])
    file_under(capture, source)
    return capture


def _caption(
    card: ModelCard, probabilities: np.ndarray, prediction: ArrayLike, has_heat: bool
) -> list[tuple[str, int, str]]:
    """Lines, each with its size and colour."""
    called, thresholds = str(card.labels.decode(np.array([prediction]))[0]), card.thresholds
    scores = dict(zip(card.classes, probabilities, strict=True))
    details = [
        *(
            f"Probability of {name}: {scores[name]:.3f}"
            + (f"; threshold {thresholds[name]:.3f}" if thresholds else "")
            for name in thresholds or [called]
        ),
        *["Colour: what spoke for this result. It does not locate disease."] * has_heat,
        f"medda model {(card.weights_sha256 or '')[:16]}",
    ]
    notices = [RESEARCH_USE, *["SYNTHETIC model, with no clinical meaning."] * card.synthetic]
    return [
        *((name, LARGE, WHITE) for name in called.split("|")),
        *((text, SMALL, WHITE) for text in details),
        *((text, SMALL, YELLOW) for text in notices),
    ]


def _overlaid(image: np.ndarray, heat: np.ndarray | None) -> Image.Image:
    picture = np.broadcast_to(image, (3, *image.shape[1:])).transpose(1, 2, 0)
    if heat is not None:
        colours = 255 * matplotlib.colormaps["inferno"](heat)[..., :3]
        picture = picture + HEAT_OPACITY * heat[..., None] * (colours - picture)
    return Image.fromarray(picture.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def _with_caption(picture: Image.Image, lines: list[tuple[str, int, str]]) -> Image.Image:
    heights = [round(1.4 * size) for _, size, _ in lines]
    page = Image.new("RGB", (SIDE, SIDE + sum(heights) + 2 * MARGIN))
    page.paste(picture)
    draw, top = ImageDraw.Draw(page), SIDE + MARGIN
    for (text, size, colour), height in zip(lines, heights, strict=True):
        line = " ".join(text.split())
        fitting = min(size, size * (SIDE - 2 * MARGIN) / max(_font(size).getlength(line), 1))
        draw.text((MARGIN, top), line, fill=colour, font=_font(max(int(fitting), 1)))
        top += height
    return page


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
