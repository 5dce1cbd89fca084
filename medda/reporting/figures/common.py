"""What the figures share: each model keeps its colour, line and marker throughout."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes

from medda.reporting.evaluation import Role
from medda.reporting.style import BLUE, GREEN, VERMILION


class Look(NamedTuple):
    colour: str
    line: Any
    marker: str


LOOKS: dict[Role, Look] = {
    "baseline": Look(VERMILION, (0, (4, 1.5)), "s"),
    "adabn": Look(GREEN, (0, (1, 1)), "^"),
    "model": Look(BLUE, "-", "o"),
}


def unit_square(axes: Axes, x_title: str, y_title: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_title, ylabel=y_title)


def legend_below(axes: Axes, columns: int = 2) -> None:
    """Under the axes, where it can cover no data. It lists lines and bars by their labels."""
    handles = [
        a for a in (*axes.lines, *axes.patches) if not str(a.get_label()).startswith("_child")
    ]
    axes.figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, columnspacing=1.2
    )
