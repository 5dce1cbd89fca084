"""`audit.html`. It holds counts, and names files and patients only when given `problems`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from medda.reporting.page import render_page
from medda.reporting.style import (
    PAGE_WIDTH,
    PALETTE,
    inline_image,
    new_figure,
    shortened,
    styled,
)

Content = Mapping[str, Any]
MOST_NAMED = 1000
MOST_BARS = 30


def audit_page(content: Content, problems: Sequence[Content] | None) -> str:
    """`content` is that of audit.json; `problems` are the rows of problems.csv."""
    labelled = [row for row in content["balance"] if row["counts"]]
    fits_figure = 0 < len(labelled) <= MOST_BARS and len(content["classes"]) <= len(PALETTE)
    return render_page(
        "audit.html",
        title="Data audit",
        subtitle=f"{content['images']:,} image{'s' * (content['images'] != 1)}",
        audit=content,
        classes_are_columns=len(content["classes"]) <= len(PALETTE),
        bars=inline_image(_balance_bars(labelled, content["classes"])) if fits_figure else None,
        problems=problems,
        most_named=MOST_NAMED,
    )


@styled
def _balance_bars(rows: Sequence[Content], classes: Sequence[str]) -> Figure:
    counts = np.array([[row["counts"].get(name, 0) for name in classes] for row in rows])
    shares = counts / counts.sum(axis=1, keepdims=True)
    starts = shares.cumsum(axis=1) - shares
    figure, axes = new_figure(PAGE_WIDTH, 0.9 + 0.3 * len(rows))
    places = np.arange(len(rows))
    bars = [
        axes.barh(places, share, left=start, color=colour, edgecolor="white", linewidth=0.5)
        for share, start, colour in zip(shares.T, starts.T, PALETTE, strict=False)
    ]
    axes.set_yticks(places, [shortened(row["place"], 48) for row in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of labelled images")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = [shortened(name) for name in classes]
    figure.legend(bars, labels, loc="outside upper right", ncols=4)
    return figure
