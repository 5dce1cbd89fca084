"""The one document model. Every format writes the same sections, so a new page is only data.

Text is never read as markup, and so may hold users' names for things.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from medda.metrics.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SYNTHETIC = "SYNTHETIC: generated images. These results have no clinical meaning."
RESEARCH_USE = "medda is for research use. It is not a medical device."

B = TypeVar("B")


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    synthetic: bool
    """Every file and figure then says so."""
    sections: Sequence["Section"] = field(repr=False)
    """The first is the summary, which a terminal and a notebook show too."""
    results: dict[str, Any] = field(repr=False)
    """The content of the JSON file."""
    stem: str = field(default="report", repr=False)
    """Names the files: `audit` gives audit.html, audit.pdf, audit.json and so on."""
    highlights: Sequence["Block"] = field(default=(), repr=False)
    """Blocks of later sections that a terminal shows after the summary."""

    @property
    def json_name(self) -> str:
        return f"{self.stem}.json"

    @property
    def tables(self) -> list["Table"]:
        return list(self.blocks(Table))

    @property
    def csv_tables(self) -> list["Table"]:
        """A subclass can add what its paragraphs say, for which CSV has no place."""
        return self.tables

    @cached_property
    def figures(self) -> dict[str, str]:
        """Each figure's SVG by name, drawn once for all formats."""
        from medda.reporting.style import mark_synthetic, to_svg  # Loads matplotlib.

        return {
            chart.name: to_svg(mark_synthetic(chart.figure) if self.synthetic else chart.figure)
            for gallery in self.blocks(Gallery)
            for chart in gallery.charts
        }

    def blocks(self, kind: type[B]) -> Iterator[B]:
        return (b for section in self.sections for b in section.blocks if isinstance(b, kind))

    def _repr_html_(self) -> str:
        from medda.reporting.formats.html import notebook_summary

        return notebook_summary(self)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    starts_page: bool = False
    """In print."""


@dataclass(frozen=True)
class Heading:
    """Divides a section. In HTML, a table's row of the same name links to it."""

    text: str


Tone = Literal["plain", "note", "warning", "good", "bad", "neutral"]
"""A note is small print. The last three set a conclusion in a box, coloured as news of its kind."""
CONCLUSIONS = ("good", "bad", "neutral")


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"

    @property
    def lines(self) -> list[str]:
        return [self.text]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    tone: Tone = "plain"
    lead: str = ""
    """The words that introduce the list."""

    @property
    def lines(self) -> list[str]:
        """As plain text."""
        return [*filter(None, [self.lead]), *(f"- {item}" for item in self.items)]


@dataclass(frozen=True)
class Table:
    name: str
    """Names the table's file and worksheet: lower-case letters, digits and underscores."""
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence["Cell"]]
    """The first cell of a row names it. `None` is shown as a dash."""
    note: str = ""
    folded: bool = False
    """Whether HTML shows only the caption until it is clicked."""


@dataclass(frozen=True)
class Formatted:
    """A number in a wording of its own, such as `41.5%`. Spreadsheets get the value."""

    value: float | Estimate | None
    text: str


Cell = str | int | float | Estimate | Formatted | None


@dataclass(frozen=True)
class Gallery:
    """Figures side by side. Draw each `PAGE_WIDTH / per_row` wide, so that type is of one size."""

    charts: Sequence["Chart"]
    per_row: int = 2


@dataclass(frozen=True)
class Chart:
    name: str
    """Names the figure's file."""
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Pictures:
    """Small images in a grid, pixel for pixel."""

    name: str
    """Names their files, where a format needs any."""
    subject: str
    """What they are of, for a reader who cannot see them."""
    images: Sequence[np.ndarray] | np.ndarray
    """Each is uint8: one or three channels × rows × columns."""


Block = Heading | Paragraph | Bullets | Table | Gallery | Pictures
