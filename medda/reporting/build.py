"""From results to the report. To add a section, write its function and list it here."""

from collections.abc import Callable, Iterable, Sequence

from medda.reporting.document import Block, Paragraph, Report, Section
from medda.reporting.figures.gradcam import Explained, gradcam_gallery
from medda.reporting.metrics_json import metrics_document
from medda.reporting.results import Results
from medda.reporting.sections import (
    checklist,
    choice,
    flow,
    groups,
    methods,
    performance,
    provenance,
    summary,
)

Writer = Callable[[Results], Iterable[Block]]

FINDINGS: dict[str, Writer] = {
    "Summary": summary.summary,
    "Case flow": flow.case_flow,
    "Against the baseline": summary.comparison,
    "Discrimination": performance.discrimination,
    "Operating point": performance.operating_point,
    "Classes": performance.per_class,
    "Calibration and utility": performance.calibration,
    "Sites": groups.sites,
    "Subgroups": groups.subgroups,
}
BACKGROUND: dict[str, Writer] = {
    "Methods": methods.methods,
    "Choice of method": choice.choice,
    "Training": provenance.training,
    "Provenance": provenance.provenance,
    "Reporting guidelines": checklist.checklist,
}


def build_report(results: Results, errors: Sequence[Explained] | None = None) -> Report:
    """`errors` adds their Grad-CAM maps. A section with nothing to say is left out."""
    writers = FINDINGS | {"Confident errors": lambda _: _errors(errors)} | BACKGROUND
    sections = [Section(title, list(write(results))) for title, write in writers.items()]
    return Report(
        title="Adaptation report"
        if "baseline" in results.labelled.outputs
        else "Evaluation report",
        subtitle=_subtitle(results),
        synthetic=results.evaluation.synthetic,
        sections=[section for section in sections if section.blocks],
        results=metrics_document(results),
        highlights=[t for t in groups.site_table(results) if len(t.rows) > 1]
        if results.labelled
        else [],
    )


def _errors(errors: Sequence[Explained] | None) -> list[Block]:
    if errors is None:
        return []
    if not errors:
        return [Paragraph("No labelled case was classified wrongly.")]
    text = (
        "This section holds patient images. Grad-CAM is brightest where a model's prediction "
        "was most sensitive; it does not show that a finding is there."
    )
    return [Paragraph(text), gradcam_gallery(errors)]


def _subtitle(results: Results) -> str:
    cohort, run = results.evaluation.cohort, results.evaluation.run
    parts = [f"{len(cohort.classes)} classes"]
    if cohort.positive is not None:
        parts = [f"{cohort.classes[cohort.positive]} against {cohort.classes[1 - cohort.positive]}"]
    if run is not None:
        parts += [run.backbone, run.record.method, run.record.created[:10]]
    return " · ".join(parts)
