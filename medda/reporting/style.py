"""One look for every figure: a colour-blind safe palette, column widths and small type.

Draw inside a function decorated with `@styled`, on a figure from `new_figure`. matplotlib is
imported only then, so that a bad argument is refused without it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import wraps
from io import StringIO
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from medda.reporting.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

P = ParamSpec("P")
T = TypeVar("T")

# Okabe and Ito's palette, less its yellow, which is too faint on white.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, INK, GREY = "#cc79a7", "#56b4e9", "#1b1f24", "#8c959f"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

COLUMN_WIDTH, PAGE_WIDTH = 3.6, 7.4  # Inches.

_STYLE: Any = {
    "axes.edgecolor": INK,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 7.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "medda",
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.labelsize": 7,
    "ytick.major.width": 0.6,
}


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Run `draw` in medda's style, leaving the caller's matplotlib settings as they were."""

    @wraps(draw)
    def draw_in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        from matplotlib import rc_context

        with rc_context(_STYLE), warnings.catch_warnings():
            # Text stays text in the SVG, so the viewer's fonts supply other scripts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            return draw(*args, **kwargs)

    return draw_in_style


@styled
def new_figure(
    width: float = COLUMN_WIDTH, height: float = 3.0, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure of this size in inches and its axes, as from `pyplot.subplots`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(**subplots)


def legend_below(axes: Axes, columns: int = 2) -> None:
    """Under the axes, where it can cover no data. It lists lines and bars by their labels."""
    handles = [
        a for a in (*axes.lines, *axes.patches) if not str(a.get_label()).startswith("_child")
    ]
    axes.figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, columnspacing=1.2
    )


@styled
def to_svg(figure: Figure) -> str:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)
    svg = StringIO()
    figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return printable(svg.getvalue())


def shortened(name: str, most: int = 22) -> str:
    """A user's name for something, cut in the middle to fit an axis or legend."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most - 7]}…{name[-6:]}"


@styled
def mark_synthetic(figure: Figure) -> Figure:
    """Say so on the figure itself, which may be copied away from its page."""
    figure.suptitle("SYNTHETIC", x=0.99, ha="right", color=VERMILION, size=7, weight="bold")
    return figure
