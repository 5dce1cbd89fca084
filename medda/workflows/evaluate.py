"""`medda evaluate`: a finished model's results on labelled images that are new to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import yaml

from medda.data.cases import Cases
from medda.data.new_cases import TrainingSet
from medda.errors import InputError
from medda.files import new_folder, write_text
from medda.label_space import LabelSpace
from medda.methods import BASELINE
from medda.names import NamedColumns
from medda.recipe.report import Goals, ReportSettings, parse_goals
from medda.reporting.clinical.evaluation import require_judgeable
from medda.reporting.clinical.finding_tables import ANY, FindingsTable
from medda.reporting.clinical.prediction_table import PredictionTable
from medda.reporting.formats import DEFAULT_FORMATS, check_formats
from medda.runs.record import RunRecord, Timings
from medda.runs.run import Run, marked
from medda.tables import write_csv
from medda.tables.columns import Columns, parse_columns
from medda.tables.worklists import DESIGN_COLUMNS, STRATUM, WEIGHT, is_for_training
from medda.workflows.objects import takes_objects
from medda.workflows.predict import scored_table, write_predictions
from medda.workflows.report import Presentation, settings_with, write_run_report
from medda.workflows.scoring import SavedModel

if TYPE_CHECKING:
    from medda.reporting.clinical.report import Report


@takes_objects(images=["data"])
def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    out: str | Path,
    site: str | None = None,
    columns: NamedColumns = None,
    device: str = "auto",
    exclude_seen: bool = False,
    other_patients: bool = False,
    any_image: bool = False,
    goals: Goals = (),
    formats: str | Sequence[str] = DEFAULT_FORMATS,
    **presentation: Unpack[Presentation],
) -> "Report":
    """Score at the model's stored threshold; write predictions, metrics.json and report.html.

    Images and patients that the model was trained, validated or calibrated on are refused, or with
    `exclude_seen` left out. `other_patients` says that equal names are a coincidence.
    Images of another kind are counted and get no decision, unless `any_image` is set.
    A filled worklist brings its sampling weights. The options from `goals` on are `report`'s.
    """
    formats = check_formats(formats)
    settings = settings_with(ReportSettings(), goals=parse_goals(goals), **presentation)
    with new_folder(Path(out).expanduser()) as draft:
        run, timings, saved = Run(draft), Timings(), SavedModel.open(model, site, device)
        require_judgeable(settings.goals, saved.card.labels)
        past = TrainingSet.of(saved.folder, saved.card)
        card, given = past.card, past.read_labelled(data, columns)
        _refuse_picks_for_training(given, data)
        scorer = saved.scorer(len(given), any_image=any_image)
        with timings.of("scoring"):
            probabilities, overlap = past.score_and_check(
                given, scorer.each, other_patients=other_patients
            )
        overlap.require_a_test(data, exclude_seen=exclude_seen)
        cases = given.select(overlap.is_new)

        synthetic = card.synthetic or cases.is_synthetic
        table = scored_table(given, card, probabilities, scorer.screen, overlap.is_new)
        write_predictions(table, run.predictions)
        _settle_design(run.predictions, card.labels, parse_columns(columns))
        write_csv(marked(given.flow("test", overlap.reasons), synthetic), run.cases)
        card.write(run.card)
        if not settings.source_name and (sites := past.site_names(settings.smallest_group)):
            settings = settings_with(settings, source_name="; ".join(sites))
        if stated := settings.model_dump(mode="json", exclude_defaults=True):
            write_text(run.recipe, yaml.safe_dump({"report": stated}, allow_unicode=True))
        is_adapted = saved.site == "target" or card.method != BASELINE
        scored_with = f"Scored with the {saved.site} site's statistics."
        RunRecord.of_now(
            command="evaluate",
            method=card.method,
            synthetic=synthetic,
            transductive=is_adapted and bool(overlap.adapted_to[overlap.is_new].any()),
            simulated_shift=False,
            unit=cases.unit,
            hardware=f"{scorer.device}, float32",
            fingerprints={},
            timings=timings,
            notes=(scored_with, *overlap.notes, *cases.notes),
        ).write(run.record)
        return write_run_report(run.folder, formats)


def _settle_design(predictions: Path, labels: LabelSpace, columns: Columns) -> None:
    """Write down how the cases were chosen, for a report on a computer without this ledger."""
    table = PredictionTable(predictions)
    if columns.get(WEIGHT) == "":
        rows = table.frame.drop(columns=list(DESIGN_COLUMNS), errors="ignore")
        write_csv(rows.assign(**{STRATUM: "none"}), predictions)
        return
    findings = FindingsTable.of(table, labels)
    view, space = findings.view(ANY) if findings else (table, labels)
    if view.restore_design(space):
        write_csv(table.frame, predictions)


def _refuse_picks_for_training(cases: Cases, data: str | Path) -> None:
    """Among other cases, the report leaves them out and counts them."""
    if is_for_training(cases.table)[cases.has_label].all():
        raise InputError(
            f"{data} was picked for training, so it is no sample of the site and no test. Draw "
            "other patients with `medda sample --for testing`."
        )
