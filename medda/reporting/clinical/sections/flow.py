"""What became of every case: as a flow diagram, and in tables."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.document import Block, Cell, Chart, Gallery, Table
from medda.reporting.style import BLUE, COLUMN_WIDTH, GREY, INK, styled

MOST_CLASSES_DRAWN = 7
LINE, GAP = 0.135, 0.2  # Inches.
LETTERS_PER_INCH = 17.5
SPINE, SIDE, BOX_WIDTH = 0.45, 0.85, 2.72
SPLITS = {"train": "for training", "validation": "for validation", "test": "for internal testing"}


class Stage(NamedTuple):
    """A box on the way down. Its first line is its heading."""

    lines: Sequence[str]
    lost: Sequence[str] = ()
    """What leaves the flow before the next stage."""


def case_flow(evaluation: Evaluation) -> Iterator[Block]:
    labelled, label_space = evaluation.labelled, evaluation.label_space
    yield _diagrams(evaluation)
    if evaluation.run is not None:
        yield _run_cases(evaluation.run.cases)
    left_out = evaluation.left_out
    rows: list[list[Cell]] = [["To be evaluated", len(labelled) + sum(left_out.values()), None]]
    for reason, count in left_out.items():
        rows.append([f"Left out: {reason}", count, None])
        for name, own in evaluation.left_out_by_class.get(reason, {}).items():
            if own:
                rows.append([f"Left out: {reason}, labelled '{name}'", own, None])
    rows.append(_counted("In the metrics", labelled))
    for label, name in enumerate(label_space.classes):
        if labelled and label not in label_space.averaged:  # Those have a table of their own.
            rows.append(_counted(f"Labelled '{name}'", labelled.of_class(label)))
    header = ["Stage", "Cases", wording.unit_title(labelled.unit)]
    yield Table("case_flow", "The evaluated cases.", header, rows)


def _counted(stage: str, cohort: Cohort) -> list[Cell]:
    return [stage, len(cohort), cohort.patient_count]


def _run_cases(cases: pd.DataFrame) -> Table:
    reason = cases["excluded"]
    use = cases["split"].mask(reason != "", "excluded, " + reason)
    is_labelled = cases["label"] != ""
    keys = [cases["domain"], reason != "", use]
    domains = list(cases["domain"].unique())
    order = {"train": 0, "validation": 1, "test": 2}
    groups = sorted(
        cases.assign(labelled=is_labelled).groupby(keys),
        key=lambda group: (domains.index(group[0][0]), group[0][1], order.get(group[0][2], 3)),
    )
    rows: list[list[Cell]] = [
        [
            f"{domain.capitalize()}: {used}",
            len(part),
            int(part["labelled"].sum()),
            part["patient"].nunique(),
        ]
        for (domain, _, used), part in groups
    ]
    note = "A unit is a patient where patients are known, otherwise a lesion or an image."
    return Table(
        "data", "All cases of the run.", ["Set", "Cases", "With a label", "Units"], rows, note
    )


def _diagrams(evaluation: Evaluation) -> Gallery:
    flows = {"flow": ("The evaluated cases.", list(_evaluated(evaluation)))}
    if evaluation.run and len(source := evaluation.run.cases_of("source")):
        caption = "The cases that the model was developed on."
        flows = {"flow_source": (caption, _development(source))} | flows
    height = max(_height(stages) for _, stages in flows.values())
    return Gallery(
        [Chart(name, text, _draw(stages, height)) for name, (text, stages) in flows.items()]
    )


def _development(source: pd.DataFrame) -> list[Stage]:
    used = source["split"].value_counts()
    return [
        Stage([f"{wording.counted(len(source), 'case')} given"], _excluded(source)),
        Stage(
            [f"{wording.counted(int((source['excluded'] == '').sum()), 'case')} used"]
            + [f"{used[split]:,} {use}" for split, use in SPLITS.items() if split in used]
        ),
    ]


def _evaluated(evaluation: Evaluation) -> Iterator[Stage]:
    cohort, labelled, left_out = evaluation.cohort, evaluation.labelled, evaluation.left_out
    listed = len(labelled) + sum(left_out.values())
    if (sampling := cohort.sampling) and (sampling.sizes != sampling.labelled).any():
        site = wording.counted(int(sampling.sizes.sum()), cohort.unit)
        yield Stage([f"{site} at the site", f"sampled in {len(sampling.sizes)} strata by score"])
    if (run := evaluation.run) and not evaluation.is_internal:
        given = run.cases_of("test") if len(run.cases_of("test")) else run.cases_of("target")
        lost = _excluded(given)
        if learnt := int((given["split"] == "labelled").sum()):
            lost.append(f"{learnt:,} labelled for training")
        if lost:
            yield Stage([f"{wording.counted(len(given), 'case')} given"], lost)
    by_class = evaluation.left_out_by_class
    yield Stage(
        [f"{wording.counted(listed, 'case')} to be evaluated"],
        [
            wording.left_out(count, reason) + wording.by_class(by_class.get(reason, {}))
            for reason, count in left_out.items()
        ],
    )
    names = cohort.label_space.classes
    counts = [
        f"{(labelled.labels == at).sum():,} labelled '{name}'" for at, name in enumerate(names)
    ]
    if len(counts) > MOST_CLASSES_DRAWN:
        counts = [f"in {labelled.classes_present} classes"]
    if labelled and cohort.unit not in ("case", "image"):
        counts.insert(0, f"from {wording.counted(labelled.patient_count, cohort.unit)}")
    yield Stage([f"{wording.counted(len(labelled), 'case')} in the metrics", *counts])


def _excluded(cases: pd.DataFrame) -> list[str]:
    reasons = cases["excluded"][cases["excluded"] != ""].value_counts()
    return [f"{count:,} excluded: {reason}" for reason, count in reasons.items()]


def _wrapped(lines: Sequence[str], bold: bool = False) -> list[str]:
    letters = int((BOX_WIDTH - 0.2) * LETTERS_PER_INCH * (0.9 if bold else 1))
    return [part for line in lines for part in textwrap.wrap(line, letters, max_lines=4)]


def _boxes(stages: Sequence[Stage]) -> Iterator[tuple[list[str], list[str]]]:
    """From the top down, the heading and the body of each. One at the side has no heading."""
    for stage in stages:
        yield _wrapped(stage.lines[:1], bold=True), _wrapped(stage.lines[1:])
        if stage.lost:
            yield [], _wrapped(stage.lost)


def _height(stages: Sequence[Stage]) -> float:
    return sum((len(heading) + len(body) + 1) * LINE + GAP for heading, body in _boxes(stages))


@styled
def _draw(stages: Sequence[Stage], height: float) -> Figure:
    """In inches from the top left, with room above for the mark of synthetic data."""
    figure = Figure(figsize=(COLUMN_WIDTH, height + 0.02))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, COLUMN_WIDTH), ylim=(height + 0.02, 0))
    axes.set_axis_off()
    arrow: dict[str, Any] = {
        "arrowstyle": "-|>",
        "color": INK,
        "lw": 0.7,
        "shrinkA": 0,
        "shrinkB": 0,
    }
    top, above = GAP, None
    for heading, body in _boxes(stages):
        left, depth = 0.02 if heading else SIDE, (len(heading) + len(body) + 1) * LINE
        edge, fill = (BLUE, "#eaf3f9") if heading else (GREY, "#f4f5f7")
        axes.add_patch(Rectangle((left, top), BOX_WIDTH, depth, ec=edge, fc=fill, lw=0.7))
        for row, line in enumerate(heading + body):
            weight = "bold" if row < len(heading) else "normal"
            axes.text(left + 0.1, top + (row + 1.25) * LINE, line, size=7, weight=weight)
        if not heading:
            axes.annotate("", (left, top + depth / 2), (SPINE, top + depth / 2), arrowprops=arrow)
        elif above is not None:
            axes.annotate("", (SPINE, top), (SPINE, above), arrowprops=arrow)
        top, above = top + depth + GAP, top + depth if heading else above
    return figure
