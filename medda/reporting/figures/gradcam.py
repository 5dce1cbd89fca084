"""Grad-CAM heat maps over the images that a model got most confidently wrong."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from medda.reporting.document import Chart, Gallery
from medda.reporting.style import COLUMN_WIDTH, new_figure, shortened, styled


class Explained(Protocol):
    @property
    def image(self) -> np.ndarray: ...
    @property
    def label(self) -> str: ...
    @property
    def views(self) -> Sequence[tuple[str, str, float, np.ndarray]]:
        """For each model: its title, its prediction, that class's probability and the heat map."""


@styled
def gradcam_gallery(errors: Sequence[Explained]) -> Gallery:
    return Gallery([_chart(error, number) for number, error in enumerate(errors, start=1)])


def _chart(error: Explained, number: int) -> Chart:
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
