"""`medda calibrate`: a site's own threshold and probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medda.errors import InputError
from medda.files import new_folder
from medda.metrics.estimate import ALPHA
from medda.metrics.thresholds import Rate
from medda.names import NamedColumns, fold, one_spelling
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.finding_tables import ANY
from medda.reporting.clinical.scores import Opened, Place, Scores, score_source
from medda.reporting.document import Document
from medda.reporting.formats import write_document
from medda.runs.calibrated import CalibrationFolder, DeviceThreshold, LocalThreshold, SiteDecision
from medda.runs.card import CARD_FILE, ModelCard
from medda.runs.ledger import SpentCases
from medda.workflows.calibrate import fitting
from medda.workflows.calibrate.findings import decide_each, findings_page
from medda.workflows.calibrate.page import calibration_page
from medda.workflows.objects import takes_objects

if TYPE_CHECKING:
    from medda.workflows.calibrate.models import Parent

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
    finding: str | None = None,
    positive: str | None = None,
    columns: NamedColumns = None,
    other_patients: bool = False,
    device: str = "auto",
) -> Calibrated:
    """Write `decision.json` into the new folder `out` and, given the `model`, a new one.

    With labels, the threshold has a guaranteed `sensitivity` or `specificity`, and `probabilities`
    refits those. Without, `threshold` is moved from the `reference` scores to the site's, at the
    site's `prevalence`. `by` names the columns that tell devices apart, which each get their own.
    Several findings are each calibrated, unless `finding` names one.
    """
    goal = _goal(sensitivity, specificity)
    _check_options(goal, probabilities, reference, prevalence, same_prevalence, labels, by)
    with new_folder(Path(out).expanduser()) as draft:
        parent = None
        if model is not None:
            from medda.workflows.calibrate.models import Parent

            parent = Parent.open(model, device)
        source = score_source(scores, columns, positive, threshold, labels, finding=finding)
        known, with_labels = parent.card.labels if parent else None, reference is None
        opened = Opened.of(source, needs_labels=with_labels, known=known)
        each = _findings(opened, parent, has_figures=(threshold, prevalence) != (None, None), by=by)
        site = Scores.of(
            opened.for_finding(ANY) if each else opened, needs_labels=with_labels, known=known
        )
        if parent and not each:
            site = parent.adopt(site)
        if (goal or reference) and not site.label_space.thresholded:
            raise InputError(
                f"A threshold lies between two classes, and there are {len(site.label_space)}. "
                "Among several, --probabilities recalibrates the model and its decisions."
            )
        if not with_labels:
            cohort = site.cohort()
        elif not (cohort := site.cohort(spent=site.spent(by_calibration=False)).labelled()):
            raise InputError(
                f"{site.table.source_of_labels} has no labelled case with a score. Fill in the "
                "labels, or calibrate without them with --reference."
            )
        checked = parent.check(site, cohort, with_labels, other_patients) if parent else None
        if checked:
            cohort = checked.cohort

        devices = [by] if isinstance(by, str) else by
        synthetic = site.table.is_synthetic or bool(parent and parent.card.synthetic)
        decide = _Request(goal, probabilities, reference, prevalence, devices, synthetic).decide
        if each:
            decision = decide_each(each, cohort, decide, with_labels=with_labels)
        else:
            decision = decide(site, cohort)
        place, notes = CalibrationFolder(draft), checked.notes if checked else ()
        if parent and checked:
            decision = parent.write_children(decision, checked, place)
        decision.write(place.decision)
        if each:
            report = findings_page(decision, cohort, [*notes, *site.notes])
        else:
            report = calibration_page(decision, site, cohort, notes)
        write_document(report, draft, "html")
        if with_labels:
            _record_spent(decision, frozenset(site.marks(cohort.rows).stack()), place)
    return Calibrated(Path(out), decision, report)


class _Request(NamedTuple):
    goal: tuple[Rate, float] | None
    probabilities: bool
    reference: Place
    prevalence: float | None
    by: Sequence[str]
    synthetic: bool

    def decide(self, site: Scores, cohort: Cohort) -> SiteDecision:
        fit: Callable[[Cohort], LocalThreshold]
        if self.reference is not None:
            anchor = fitting.Reference.read(self.reference, site, self.prevalence)
            fit, method, origin = anchor.align, "alignment", anchor.origin
        elif self.goal:
            fit, method = partial(fitting.guarantee, *self.goal), "guarantee"
            origin = fitting.guarantee_origin(*self.goal, cohort)
        else:
            fit, method = partial(fitting.keep, site.threshold), "recalibration"
            origin = "The probabilities were refitted at this site."
        return SiteDecision(
            **dict(fit(cohort)),
            method=method,
            origin=origin,
            classes=site.label_space.classes,
            positive_class=site.label_space.positive_class,
            synthetic=self.synthetic,
            previous_threshold=site.threshold,
            guaranteed=dict([self.goal]) if self.goal else {},
            confidence=1 - ALPHA if self.goal else None,
            prevalence=self.prevalence,
            recalibration=fitting.recalibrate(cohort) if self.probabilities else None,
            devices=_by_device(site, cohort, self.by, fit),
        )


def _findings(
    opened: Opened, parent: "Parent | None", *, has_figures: bool, by: Sequence[str]
) -> dict[str, Scores]:
    """The scores of each finding that is to be calibrated. Empty for a table of classes."""
    if opened.findings is None:
        return {}
    findings, wanted = opened.findings.findings, opened.source.finding
    if by:
        findings.require_exclusive("--by", "Calibrate each device's scores apart.")
    if parent and parent.card.labels.exclusive:
        raise InputError(f"{opened.table.path} has several findings, and the model has classes.")
    if has_figures and not wanted:
        findings.require_exclusive("One --threshold or --prevalence", "Add --finding NAME.")
    names = [findings.named(wanted, "--finding").name] if wanted else findings.classes
    each = {name: Scores.of(opened.for_finding(name), needs_labels=False) for name in names}
    return {name: parent.adopt(site) for name, site in each.items()} if parent else each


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
    fitted = (decision, *decision.devices, *decision.findings.values())
    thresholds = {one.threshold for one in fitted if decision.guaranteed}
    # With refitted probabilities, a new model's threshold is on a scale of its own.
    cards = map(ModelCard.read, place.folder.glob(f"*/{CARD_FILE}"))
    thresholds |= {
        threshold
        for card in cards
        for name, threshold in card.thresholds.items()
        if name in decision.findings or not decision.findings
    }
    for threshold in thresholds - {None}:
        SpentCases(use="calibration", threshold=threshold, marks=marks).record()
