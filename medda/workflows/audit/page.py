"""The audit's report, and its contact sheet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medda.data.pixels import require_pixels, settled_for
from medda.imaging.settings import Preprocessing
from medda.reporting.document import (
    Block,
    Bullets,
    Cell,
    Chart,
    Document,
    Formatted,
    Gallery,
    Heading,
    Paragraph,
    Pictures,
    Section,
    Table,
)
from medda.reporting.style import PAGE_WIDTH, PALETTE, new_figure, shortened, styled
from medda.reporting.wording import capitalised, counted
from medda.workflows.audit.results import AuditResults, Balance
from medda.workflows.audit.survey import Survey

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NAMED = 1000
MOST_BARS = 30
SHEET_COLUMNS = 8
UNKNOWN = Formatted(None, "unknown")


def audit_report(
    shown: AuditResults, stored: dict[str, Any], problems: pd.DataFrame | None = None
) -> Document:
    """It names files and patients only if given `problems`. `stored` goes into audit.json."""
    sections = [Section("Summary", list(_summary(shown)))]
    if len(shown.parts) > 1:
        sections.append(Section("Leaks between splits and sets", _leaks(shown)))
    sections.append(Section("Duplicates", list(_duplicates(shown))))
    if shown.classes:
        sections.append(Section("Class balance", list(_balance(shown))))
        sections.append(Section("Shortcuts", _shortcuts(shown)))
    if problems is not None and len(problems):
        sections.append(Section("Files and patients", [_problems(problems)]))
    return Document(
        title="Data audit",
        subtitle=counted(shown.images, "image"),
        synthetic=False,
        sections=sections,
        results=stored,
        stem="audit",
    )


def contact_sheet_of(survey: Survey, preprocessing: Preprocessing) -> Document:
    """A few images of every class in every part and site. Their digests make the draw."""
    blocks: list[Block] = [
        Paragraph(
            "This page holds patients' images, with any text that is burned into them.", "warning"
        )
    ]
    groups = survey.readable.groupby(["place", "label"])
    preprocessing = settled_for(survey.cases.refs, preprocessing)
    for number, ((place, label), members) in enumerate(groups, start=1):
        drawn = members.sort_values("digest").drop_duplicates("picture").index[:SHEET_COLUMNS]
        pixels = require_pixels([survey.cases.refs[position] for position in drawn], preprocessing)
        middles = [np.median(np.flatnonzero(pixels.case_of == case)) for case in range(len(drawn))]
        subject = f"{place}, {label or 'unlabelled'}"
        blocks.append(Heading(f"{subject} ({len(drawn)} of {len(members):,})"))
        blocks.append(
            Pictures(f"sample_{number}", subject, pixels.take(np.array(middles, int))[:, :3])
        )
    return Document(
        title="Contact sheet",
        subtitle=f"What the model will see, through the {preprocessing.modality} pipeline",
        synthetic=False,
        sections=[Section("Images by set, site and class", blocks)],
        results={},
        stem="contact_sheet",
    )


def _summary(audit: AuditResults) -> Iterator[Block]:
    if audit.findings:
        yield Bullets(audit.findings, "bad", lead="Found:")
        yield Paragraph(
            "Beside the report, problems.csv and duplicates.csv name the files.", "note"
        )
    else:
        yield Paragraph("No problem was found.", "good")
    yield from (Paragraph(note, "note") for note in (*audit.limits, *audit.notes))
    yield Table(
        "sets",
        "The sets and their splits.",
        ("Set", "Images", _people(audit), "Unreadable", "Constant"),
        [
            (part.name, part.images, part.patients or UNKNOWN, part.unreadable, part.constant)
            for part in audit.parts
        ],
    )


def _people(audit: AuditResults) -> str:
    return "Lesions" if audit.unit == "lesion" else "Patients"


def _leaks(audit: AuditResults) -> list[Block]:
    if not audit.overlaps:
        return [Paragraph("No image, and no known patient, is in more than one.")]
    traced = {part.name for part in audit.parts if part.patients}
    rows: list[Sequence[Cell]] = []
    for one in audit.overlaps:
        is_traced = {one.part, one.other} <= traced
        shared = (one.patients, one.images_of_those_patients) if is_traced else (UNKNOWN, UNKNOWN)
        rows.append((one.part, one.other, *shared, one.images_with_a_copy))
    return [
        Paragraph(
            "A model that has seen a patient or an image scores too well on it. When medda "
            "trains, it takes out of the source whatever is also in the evaluated set."
        ),
        Table(
            "leaks",
            "What each set has in common with another.",
            ("Set", "Against", f"{_people(audit)} in both", "Their images", "Images with a copy"),
            rows,
        ),
    ]


def _duplicates(audit: AuditResults) -> Iterator[Block]:
    copies = audit.duplicates
    if copies.images:
        counts = {
            "Images that have a copy": copies.images,
            "Of those, with an exact copy": copies.exact,
            "Of those, with a copy in another split or set": copies.in_several_parts,
            "Of those, with a copy at another site": copies.at_several_sites,
            "Groups of copies": copies.groups,
            "Images in the largest group": copies.largest_group,
        }
        yield Table(
            "copies", "Copies among all the images.", ("Copies", "Count"), [*counts.items()]
        )
    else:
        yield Paragraph("No image has a copy.")
    if audit.conflicts:
        yield Table(
            "conflicts",
            "Copies whose labels differ.",
            ("Conflicting labels", "Groups", "Images"),
            [(" / ".join(one.labels), one.groups, one.images) for one in audit.conflicts],
        )
    yield Paragraph(
        "Resized, re-encoded and mirrored copies count, and so do quarter turns. Crops and other "
        "rotations are not found.",
        "note",
    )


def _balance(audit: AuditResults) -> Iterator[Block]:
    """Each class has a colour and a column, unless there are too many."""
    has_few_classes = len(audit.classes) <= len(PALETTE)
    labelled = [row for row in audit.balance if row.counts]
    if has_few_classes and len(labelled) <= MOST_BARS:
        caption = "The share of each class, by set and site."
        yield Gallery([Chart("balance", caption, _balance_bars(labelled, audit.classes))], 1)

    def counts(row: Balance) -> list[int]:
        if has_few_classes:
            return [row.counts.get(name, 0) for name in audit.classes]
        sizes = row.counts.values()
        return [len(sizes), min(sizes, default=0), max(sizes, default=0)]

    titles = audit.classes if has_few_classes else ("Classes", "Smallest class", "Largest class")
    yield Table(
        "balance",
        "Readable images by class.",
        ("Set and site", *titles, "Unlabelled"),
        [(row.place, *counts(row), row.unlabelled) for row in audit.balance],
    )


@styled
def _balance_bars(rows: Sequence[Balance], classes: Sequence[str]) -> Figure:
    from matplotlib.ticker import PercentFormatter

    counts = np.array([[row.counts.get(name, 0) for name in classes] for row in rows])
    shares = counts / counts.sum(axis=1, keepdims=True)
    starts = shares.cumsum(axis=1) - shares
    figure, axes = new_figure(PAGE_WIDTH, 0.9 + 0.3 * len(rows))
    places = np.arange(len(rows))
    bars = [
        axes.barh(places, share, left=start, color=colour, edgecolor="white", linewidth=0.5)
        for share, start, colour in zip(shares.T, starts.T, PALETTE, strict=False)
    ]
    axes.set_yticks(places, [shortened(row.place, 48) for row in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of labelled images")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = [shortened(name) for name in classes]
    figure.legend(bars, labels, loc="outside upper right", ncols=4)
    return figure


def _shortcuts(audit: AuditResults) -> list[Block]:
    if not audit.shortcuts:
        return [
            Paragraph(
                "Nothing could be tested: site, scanner, view and image size are unknown or do not "
                "vary, or there are too few labelled patients or classes."
            )
        ]
    rows = [
        (
            capitalised(one.feature),
            one.label,
            "yes" if one.predicts else "not shown",
            Formatted(one.auc, f"{one.auc:.2f}"),
        )
        for one in audit.shortcuts
    ]
    return [
        Paragraph(
            "If the label follows from something other than the anatomy, a model may learn that "
            "instead, and fail at a site where it no longer holds."
        ),
        Table(
            "shortcuts",
            "How well each feature alone predicts the label.",
            ("Feature", "Class it tells best", "A shortcut?", "AUC"),
            rows,
            note="Each AUC is for one class against the rest, on held-out patients; chance is 0.5. "
            "A feature that is unknown, or the same for all images, is not listed.",
        ),
    ]


def _problems(problems: pd.DataFrame) -> Table:
    listed = problems[["problem", "group", "path", "patient", "part", "label"]][:MOST_NAMED]
    is_cut = len(problems) > MOST_NAMED
    return Table(
        "files",
        "Each image's problems. Rows with the same problem and group belong together.",
        ("Problem", "Group", "File", "Patient", "Set", "Label"),
        listed.astype(str).to_numpy().tolist(),
        note=f"These are the first {MOST_NAMED:,} rows of problems.csv." if is_cut else "",
    )
