"""Which of a case's slices or views decided it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from medda.reporting.document import Block, Chart, Gallery, Paragraph
from medda.reporting.style import BLUE, PAGE_WIDTH, new_figure, styled

SHOWN = 3


class DecidedCase(NamedTuple):
    images: np.ndarray
    """uint8, images × channels × rows × columns, as scored."""
    shares: np.ndarray
    """Of each image in the case's pooled features."""
    label: str
    finding: str
    probability: float


def key_images(cases: Sequence[DecidedCase]) -> Iterator[Block]:
    yield Paragraph(
        "This section holds patient images. It shows the cases with the highest scores, and how "
        "much each of their images counted. Axial slices are numbered from the feet, and a "
        "case's files in no particular order. A share does not show that a finding is there."
    )
    yield Gallery([_chart(case, number) for number, case in enumerate(cases, start=1)], per_row=1)


@styled
def _chart(case: DecidedCase, number: int) -> Chart:
    figure, (bars, *panels) = new_figure(PAGE_WIDTH, 2.1, ncols=SHOWN + 1)
    bars.bar(np.arange(len(case.shares)) + 1, case.shares, color=BLUE)
    bars.set(xlabel="Image", ylabel="Share", ylim=(0, 1), xticks=sorted({1, len(case.shares)}))
    for axes in panels:
        axes.set_axis_off()
    for axes, place in zip(panels, np.argsort(-case.shares, kind="stable"), strict=False):
        picture = np.broadcast_to(case.images[place], (3, *case.images.shape[2:]))
        axes.imshow(picture.transpose(1, 2, 0))
        axes.set_title(f"{place + 1}: {case.shares[place]:.0%}", size=6.5, weight="normal")
    labelled = f"labelled '{case.label}'" if case.label else "without a label"
    caption = f"A case {labelled}, with a probability of {case.probability:.2f} for {case.finding}."
    return Chart(f"key_images_{number}", caption, figure)
