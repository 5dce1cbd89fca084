"""The one report object. Every format renders the same sections, so a new section is just data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from medda.metrics.estimate import Estimate
from medda.metrics.verdict import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PValue(float):
    """A number that is shown as a p-value."""


class Change(float):
    """A number that is shown with its sign."""


Cell = str | int | float | Estimate | None
Tone = Literal["plain", "note", "warning"] | Outcome


@dataclass(frozen=True)
class Table:
    name: str
    """Names the table's file and worksheet: lower-case letters and underscores."""
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    """The first cell of a row names it."""
    note: str = ""


@dataclass(frozen=True)
class Chart:
    name: str
    """Names the figure's file."""
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Gallery:
    """Figures side by side. Draw each `PAGE_WIDTH / per_row` wide, so that type is of one size."""

    charts: Sequence[Chart]
    per_row: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


Block = Paragraph | Table | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    synthetic: bool
    sections: Sequence[Section] = field(repr=False)
    """The first is the summary, which the terminal shows too."""
    results: dict[str, Any] = field(repr=False)
    """The content of `metrics.json`."""

    @property
    def verdict(self) -> dict[str, Any]:
        return dict(self.results["verdict"])

    @property
    def tables(self) -> list[Table]:
        return [block for block in self._blocks() if isinstance(block, Table)]

    @cached_property
    def figures(self) -> dict[str, str]:
        """Each figure's SVG by name, drawn once for all formats."""
        from medda.reporting.style import mark_synthetic, to_svg

        galleries = [block for block in self._blocks() if isinstance(block, Gallery)]
        return {
            chart.name: to_svg(mark_synthetic(chart.figure) if self.synthetic else chart.figure)
            for gallery in galleries
            for chart in gallery.charts
        }

    def _repr_html_(self) -> str:
        """The summary, for a notebook."""
        from medda.reporting.layout import outline
        from medda.reporting.page import render_page

        return render_page("notebook.html", report=self, summary=outline(self)[0])

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)
