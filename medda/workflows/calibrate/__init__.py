"""`medda calibrate`: a site's own threshold and probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from medda.errors import InputError
from medda.files import new_folder
from medda.metrics.estimate import ALPHA
from medda.metrics.thresholds import Rate
from medda.names import NamedColumns, fold, one_spelling
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Place, Scores, score_source
from medda.reporting.document import Document
from medda.reporting.formats import write_document
from medda.runs.calibrated import CalibrationFolder, DeviceThreshold, LocalThreshold, SiteDecision
from medda.runs.card import CARD_FILE, ModelCard
from medda.runs.ledger import SpentCases
from medda.workflows.calibrate import fitting
from medda.workflows.calibrate.page import calibration_page
from medda.workflows.objects import takes_objects

MOST_DEVICES = 30


@dataclass(frozen=True)
class Calibrated:
    folder: Path
    decision: SiteDecision
    """The content of decision.json."""
    report: Document


@takes_objects(tables=["scores", "reference", "labels"])
def calibrate(
    scores: str | Path,
    *,
    out: str | Path,
    model: Place = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    probabilities: bool = False,
    reference: Place = None,
    threshold: float | None = None,
    prevalence: float | None = None,
    same_prevalence: bool = False,
    by: str | Sequence[str] = (),
    labels: Place = None,
    positive: str | None = None,
    columns: NamedColumns = None,
    other_patients: bool = False,
    device: str = "auto",
) -> Calibrated:
    """Write `decision.json` into the new folder `out` and, given the `model`, a new one.

    With labels, the threshold has a guaranteed `sensitivity` or `specificity`, and `probabilities`
    refits those. Without, `threshold` is moved from the `reference` scores to the site's, at the
    site's `prevalence`. `by` names the columns that tell devices apart, which each get their own.
    """
    goal = _goal(sensitivity, specificity)
    _check_options(goal, probabilities, reference, prevalence, same_prevalence, labels, by)
    with new_folder(Path(out).expanduser()) as draft:
        parent = None
        if model is not None:
            from medda.workflows.calibrate.models import Parent  # Loads torch.

            parent = Parent.open(model, device)
        source = score_source(scores, columns, positive, threshold, labels)
        known = parent.card.labels if parent else None
        site = Scores.read(source, needs_labels=reference is None, known=known)
        if parent:
            site = parent.adopt(site)
        if (goal or reference) and not site.label_space.thresholded:
            raise InputError(
                f"A threshold lies between two classes, and there are {len(site.label_space)}. "
                "Among several, --probabilities recalibrates the model and its decisions."
            )
        if reference is not None:
            cohort = site.cohort()
        elif not (cohort := site.cohort(spent=site.spent(by_calibration=False)).labelled()):
            raise InputError(
                f"{site.table.source_of_labels} has no labelled case with a score. Fill in the "
                "labels, or calibrate without them with --reference."
            )
        checked = parent.check(site, cohort, reference is None, other_patients) if parent else None
        if checked:
            cohort = checked.cohort

        fit: Callable[[Cohort], LocalThreshold]
        if reference is not None:
            anchor = fitting.Reference.read(reference, site, prevalence)
            fit, method, origin = anchor.align, "alignment", anchor.origin
        elif goal:
            fit, method = partial(fitting.guarantee, *goal), "guarantee"
            origin = fitting.guarantee_origin(*goal, cohort)
        else:
            fit, method = partial(fitting.keep, site.threshold), "recalibration"
            origin = "The probabilities were refitted at this site."
        decision = SiteDecision(
            **dict(fit(cohort)),
            method=method,
            origin=origin,
            classes=site.label_space.classes,
            positive_class=site.label_space.positive_class,
            synthetic=site.table.is_synthetic or bool(parent and parent.card.synthetic),
            previous_threshold=site.threshold,
            guaranteed=dict([goal]) if goal else {},
            confidence=1 - ALPHA if goal else None,
            prevalence=prevalence,
            recalibration=fitting.recalibrate(cohort) if probabilities else None,
            devices=_by_device(site, cohort, [by] if isinstance(by, str) else by, fit),
        )
        place = CalibrationFolder(draft)
        if parent and checked:
            decision = parent.write_children(decision, checked, place)
        decision.write(place.decision)
        report = calibration_page(decision, site, cohort, checked.notes if checked else ())
        write_document(report, draft, "html")
        if reference is None:
            _record_spent(decision, frozenset(site.marks(cohort.rows).stack()), place)
    return Calibrated(Path(out), decision, report)


def _goal(sensitivity: float | None, specificity: float | None) -> tuple[Rate, float] | None:
    rates: dict[Rate, float | None] = {"sensitivity": sensitivity, "specificity": specificity}
    given = [(rate, wanted) for rate, wanted in rates.items() if wanted is not None]
    if len(given) > 1:
        raise InputError("One threshold can guarantee --sensitivity or --specificity. Give one.")
    for rate, wanted in given:
        if not 0 < wanted < 1:
            raise InputError(f"--{rate} must lie between 0 and 1, such as 0.9, not {wanted:g}.")
    return given[0] if given else None


def _check_options(
    goal: object,
    probabilities: bool,
    reference: Place,
    prevalence: float | None,
    same_prevalence: bool,
    labels: Place,
    by: Sequence[str],
) -> None:
    if reference is None:
        if not (goal or probabilities):
            raise InputError(
                "Say what to calibrate: --sensitivity, --specificity or --probabilities with "
                "labels, or --reference without."
            )
        if prevalence is not None or same_prevalence:
            raise InputError("A prevalence is stated only with --reference. Labels tell their own.")
        if by and not goal:
            raise InputError("--by sets thresholds. Add --sensitivity or --specificity.")
    elif goal or probabilities or labels:
        raise InputError(
            "--reference works without the site's labels. Leave it out, or else --sensitivity, "
            "--specificity, --probabilities and --labels."
        )
    elif (prevalence is not None) == same_prevalence:
        raise InputError(
            "Without labels, less disease looks just like a change of scanner, and aligning the "
            "scores would do harm. Give either the share of positive cases at the site, as in "
            "--prevalence 0.02, or --same-prevalence if it is the reference's."
        )
    elif prevalence is not None and not 0 < prevalence < 1:
        raise InputError(
            f"--prevalence must lie between 0 and 1, such as 0.02, not {prevalence:g}."
        )


def _by_device(
    site: Scores, cohort: Cohort, by: Sequence[str], fit: Callable[[Cohort], LocalThreshold]
) -> tuple[DeviceThreshold, ...]:
    """A device with too few cases gets no threshold, and the reason."""
    if not by:
        return ()
    cells = site.devices(by).iloc[cohort.rows].apply(one_spelling).reset_index(drop=True)
    groups = sorted(cells.groupby(list(cells)), key=lambda group: [*map(fold, group[0])])
    if len(groups) > MOST_DEVICES:
        raise InputError(
            f"--by: {wording.listed(by)} tell {len(groups):,} devices apart, and the most is "
            f"{MOST_DEVICES}. Name columns such as the scanner and its software version."
        )
    found = []
    for values, members in groups:
        device = dict(zip(cells, values, strict=True))
        try:
            own = fit(cohort.select(np.asarray(members.index)))
            found.append(DeviceThreshold(**dict(own), device=device))
        except fitting.NoThresholdError as refusal:
            found.append(DeviceThreshold(threshold=None, device=device, refusal=str(refusal)))
    if all(one.refusal for one in found):
        raise InputError(
            f"No device has a threshold of its own. {found[0].name}: {found[0].refusal}"
        )
    return tuple(found)


def _record_spent(decision: SiteDecision, marks: frozenset[str], place: CalibrationFolder) -> None:
    SpentCases(use="calibration", marks=marks).write(place.spent)
    thresholds = {one.threshold for one in (decision, *decision.devices) if decision.guaranteed}
    # With refitted probabilities, a new model's threshold is on a scale of its own.
    cards = map(ModelCard.read, place.folder.glob(f"*/{CARD_FILE}"))
    for threshold in (thresholds | {card.decision.threshold for card in cards}) - {None}:
        SpentCases(use="calibration", threshold=threshold, marks=marks).record()
