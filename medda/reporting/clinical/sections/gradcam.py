"""Grad-CAM heat maps over the images that a model got most confidently wrong."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from medda.reporting.document import Block, Chart, Gallery, Paragraph
from medda.reporting.style import COLUMN_WIDTH, new_figure, shortened, styled


class View(NamedTuple):
    """What one model made of a case."""

    title: str
    prediction: str
    probability: float
    """Of the predicted class."""
    heat: np.ndarray
    """Rows × columns in 0 to 1: the evidence for the predicted class."""


class Explanation(NamedTuple):
    image: np.ndarray
    """uint8, rows × columns × channels, as scored. Of a volume, the most misleading slice."""
    label: str
    views: list[View]
    """The baseline's, if the run has one, then the run's own model's."""


def confident_errors(errors: Sequence[Explanation]) -> Iterator[Block]:
    if not errors:
        yield Paragraph("No labelled case was classified wrongly.")
        return
    yield Paragraph(
        "This section holds patient images. Grad-CAM is brightest where a model's prediction "
        "was most sensitive; it does not show that a finding is there."
    )
    yield Gallery([_chart(error, number) for number, error in enumerate(errors, start=1)])


@styled
def _chart(error: Explanation, number: int) -> Chart:
    panels = 1 + len(error.views)
    figure, row = new_figure(height=COLUMN_WIDTH / panels + 0.5, ncols=panels)
    picture = np.broadcast_to(error.image, (*error.image.shape[:2], 3))
    for axes in row:
        axes.imshow(picture)
        axes.set_axis_off()
    row[0].set_title(f"Label\n{shortened(error.label, 16)}", size=6.5, weight="normal")
    for axes, (title, predicted, probability, heat) in zip(row[1:], error.views, strict=True):
        axes.imshow(heat, cmap="inferno", vmin=0, vmax=1, alpha=0.5)
        said = f"{shortened(title, 18)}\n{shortened(predicted, 12)}, {probability:.2f}"
        axes.set_title(said, size=6.5, weight="normal")
    caption = f"A case labelled '{error.label}', and where each model found its prediction."
    return Chart(f"gradcam_{number}", caption, figure)
