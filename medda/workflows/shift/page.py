"""The report of a shift. It shows distributions and counts: no image, patient or file name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medda.drift.predictions import CAVEAT, Outlook
from medda.metrics.estimate import Estimate
from medda.reporting.document import (
    Block,
    Bullets,
    Chart,
    Document,
    Formatted,
    Gallery,
    Paragraph,
    Section,
    Table,
)
from medda.reporting.style import BLUE, INK, PAGE_WIDTH, VERMILION, new_figure, shortened, styled
from medda.workflows.shift.acquisition import TagDifference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from medda.workflows.shift import Shift

PANELS_PER_ROW = 3
COLOURS, MARKERS = (BLUE, VERMILION), ("o", "^")
"""The source's, then the target's."""


class Spread(NamedTuple):
    """What the figures show of one site."""

    measures: dict[str, np.ndarray]
    """Of each patient."""
    points: np.ndarray
    """The images' places in the t-SNE map."""


def shift_report(shift: Shift) -> Document:
    sections = [
        Section("Summary", list(_summary(shift))),
        Section("How does it differ?", list(_differences(shift))),
    ]
    highlights: list[Block] = []
    if shift.outlook:
        highlights += [_predictions(shift.outlook), Paragraph(CAVEAT)]
    advice = Paragraph(
        "A site can look different and still be classified well, or look alike and not. Add "
        "--model to see how a model's predictions change at the target."
    )
    sections.append(Section("What does the model predict there?", [*highlights] or [advice]))
    if shift.pairs:
        matrix = Chart(
            "matrix", "The site classifier's AUC for each pair of sites.", _matrix(shift)
        )
        highlights.append(pairs := _pairs(shift))
        sections.append(Section("Site by site", [Gallery([matrix], per_row=1), pairs]))
    sections.append(Section("What was measured", [_sizes(shift)]))
    return Document(
        title="Site shift",
        subtitle=f"{shift.source.name} → {shift.target.name}",
        synthetic=bool(shift.outlook and shift.outlook.card.synthetic),
        sections=sections,
        results=shift.as_dict(),
        stem="shift",
        highlights=highlights,
    )


def _summary(shift: Shift) -> Iterator[Block]:
    found = shift.comparison
    yield Paragraph(shift.verdict, "bad" if found.differs else "neutral")
    if shift.outlook:
        yield from (Paragraph(warning, "warning") for warning in shift.outlook.warnings)
    measures = [
        f"{one.sentence} ({one.quantity}: {one.source:.3g} to {one.target:.3g})"
        for one in found.differences
        if one.differs
    ]
    tags = [
        f"{tag.title}: {tag.source} at the source; {tag.target} at the target."
        for tag in found.tags
        if tag.differs
    ]
    yield Bullets([*(measures or ["No single measure differs clearly."]), *tags])
    yield Table(
        "distance",
        "Is the site different?",
        ("Measure", "How to read it", "Value"),
        [
            (
                "Site classifier AUC",
                "0.5: cannot be told apart. 1: always told apart.",
                found.site_auc,
            ),
            (
                "Proxy A-distance",
                "0: alike. 2: no overlap.",
                Formatted(found.a_distance, f"{found.a_distance:.2f}"),
            ),
            (
                "MMD test by patient, p",
                "How often shuffling patients between the sites gives a gap this large.",
                _p_value(found.p_value),
            ),
        ],
    )
    yield from (Paragraph(note, "note") for note in shift.notes)


def _differences(shift: Shift) -> Iterator[Block]:
    histograms = Chart(
        "histograms",
        "Share of each site's patients, measured on the images as decoded. The outer bars include "
        "the extremes. Measures that hardly vary are not drawn.",
        _histograms(shift),
    )
    yield Gallery([histograms], per_row=1)
    yield Table(
        "differences",
        "Medians over patients. The effect is the gap between the means, in standard deviations.",
        ("Measure", "Source", "Target", "Effect", "Adjusted p"),
        [
            (
                f"{one.name.capitalize()}: {one.quantity}",
                Formatted(one.source, f"{one.source:.4g}"),
                Formatted(one.target, f"{one.target:.4g}"),
                Formatted(one.effect, f"{one.effect:+z.2f}"),
                _p_value(one.p_value),
            )
            for one in shift.comparison.differences
        ],
    )
    if tags := shift.comparison.tags:
        yield Table(
            "tags",
            "Acquisition, from one image of each patient: the commonest values, or the median and "
            "range.",
            ("DICOM tag", "Source", "Target", "Differs"),
            [(tag.title, tag.source, tag.target, _whether_it_differs(tag)) for tag in tags],
        )
    else:
        yield Paragraph("Neither site has DICOM acquisition tags to compare.", "note")
    tsne = Chart(
        "tsne",
        "t-SNE of the images' appearance. Mixed marks mean alike sites; the sizes of clusters and "
        "gaps mean nothing. A large site is shown by a random sample.",
        _tsne(shift),
    )
    yield Gallery([tsne])


def _whether_it_differs(tag: TagDifference) -> str:
    return "yes" if tag.differs else {None: "unknown", 0.0: "no"}.get(tag.distance, "unclear")


def _predictions(outlook: Outlook) -> Table:
    rows = zip(outlook.card.classes, outlook.source_shares, outlook.shares, strict=True)
    return Table(
        "predictions",
        "The share of cases that are called each class.",
        ("Predicted class", "Source validation", "Target"),
        [
            (name, None if source is None else Formatted(source, f"{source:.1%}"), _percent(target))
            for name, source, target in rows
        ],
        note="95% intervals in brackets.",
    )


def _pairs(shift: Shift) -> Table:
    return Table(
        "pairs",
        "Each pair of sites. The p-values are not adjusted for the number of pairs.",
        ("Site", "Against", "Site AUC", "MMD p", "Differs most in"),
        [
            (
                shift.sites[first].name,
                shift.sites[second].name,
                found.site_auc,
                _p_value(found.p_value),
                ", ".join(found.differing[:3]),
            )
            for (first, second), found in shift.pairs.items()
        ],
    )


def _sizes(shift: Shift) -> Table:
    roles = {shift.source.name: " (source)", shift.target.name: " (target)"}
    sites = {site.name: site for site in (shift.source, shift.target, *shift.sites)}
    return Table(
        "sites",
        "The images of each site.",
        ("Site", "Images", "Measured", "Independent"),
        [
            (
                name + roles.get(name, ""),
                site.images,
                site.measured,
                Formatted(site.units, f"{site.units:,} {site.unit}s"),
            )
            for name, site in sites.items()
        ],
        note="No label was used.",
    )


def _p_value(p: float) -> Formatted:
    """With a fourth decimal, since the least p of the permutation test is 0.0005."""
    return Formatted(p, "< 0.0001" if p < 1e-4 else f"{p:.4f}" if p < 0.01 else f"{p:.2f}")


def _percent(share: Estimate) -> Formatted:
    limits = "" if share.low is None else f" ({share.low:.1%} to {share.high:.1%})"
    return Formatted(share, f"{share.value:.1%}{limits}")


@styled
def _histograms(shift: Shift) -> Figure:
    differences = shift.comparison.differences
    sides = {one.name: [site.measures[one.name] for site in shift.spreads] for one in differences}
    bulks = {name: np.array([np.percentile(v, (1, 99)) for v in sides[name]]) for name in sides}
    varying = [one for one in differences if np.ptp(bulks[one.name]) > 1e-6]
    shown = varying or differences[:1]
    rows = -(-len(shown) // PANELS_PER_ROW)
    figure, grid = new_figure(PAGE_WIDTH, 0.3 + 1.6 * rows, nrows=rows, ncols=PANELS_PER_ROW)
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes, one in zip(grid.flat, shown, strict=False):
        edges = np.histogram_bin_edges(bulks[one.name].round(6), 30)
        for values, colour in zip(sides[one.name], COLOURS, strict=True):
            counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
            axes.stairs(counts / counts.sum(), edges, fill=True, color=colour, alpha=0.5)
        axes.set(title=one.name.capitalize(), xlabel=one.quantity, yticks=[])
        axes.spines["left"].set_visible(False)
    figure.legend(grid.flat[0].patches, _legend(shift), loc="outside upper left", ncols=2)
    return figure


@styled
def _tsne(shift: Shift) -> Figure:
    figure, axes = new_figure(height=3.2)
    for site, colour, marker in zip(shift.spreads, COLOURS, MARKERS, strict=True):
        axes.scatter(*site.points.T, s=9, c=colour, marker=marker, alpha=0.6, lw=0)
    axes.set_axis_off()
    figure.legend(axes.collections, _legend(shift), loc="outside upper left", markerscale=1.5)
    return figure


def _legend(shift: Shift) -> list[str]:
    sides = ("Source", shift.source), ("Target", shift.target)
    return [f"{role}: {shortened(site.name, 30)}" for role, site in sides]


@styled
def _matrix(shift: Shift) -> Figure:
    names = [site.name for site in shift.sites]
    aucs = np.full((len(names),) * 2, np.nan)
    for (first, second), found in shift.pairs.items():
        aucs[first, second] = aucs[second, first] = found.site_auc.value
    figure, axes = new_figure(PAGE_WIDTH, 1.6 + 0.35 * len(names))
    image = axes.pcolormesh(aucs, cmap="Blues", vmin=0.5, vmax=1, edgecolors="white")
    for row, column in np.argwhere(~np.isnan(aucs)):
        auc = aucs[row, column]
        colour = "white" if auc > 0.8 else INK
        axes.text(column + 0.5, row + 0.5, f"{auc:.2f}", ha="center", va="center", color=colour)
    centres, labels = np.arange(len(names)) + 0.5, [shortened(name) for name in names]
    axes.set_xticks(centres, labels, rotation=30, ha="right")
    axes.set_yticks(centres, labels)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label="Site classifier AUC")
    return figure
