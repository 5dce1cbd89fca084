"""`medda predict`: a model's probabilities and decisions for any images."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medda.data.bags import bagged_for
from medda.data.cases import COLUMNS, Cases
from medda.data.labelling import respell_labels
from medda.data.pixels import stream_readable
from medda.data.sources import read_cases
from medda.data.sources.headers import STUDY_KEYWORDS, read_headers, study_columns
from medda.errors import InputError, one_of
from medda.files import new_file, new_folder
from medda.imaging.dicom_kinds import KEYWORDS
from medda.imaging.refs import ImageRef
from medda.names import NamedColumns
from medda.recipe.data import SeveralFindings
from medda.runs.card import ModelCard
from medda.runs.run import marked
from medda.tables import write_csv
from medda.workflows.objects import takes_objects
from medda.workflows.scoring import PRECISIONS, SavedModel
from medda.workflows.screening import Screen

LEADING_COLUMNS = ["path", "patient", "site", "label"]
VERDICT_COLUMNS = ["applicable", "reason", "study_prediction"]

log = logging.getLogger(__name__)


class PartlyScoredError(InputError):
    """Some images cannot be read. All the others are scored, and their outputs are written."""

    table: pd.DataFrame
    """The predictions for the readable images."""
    unreadable: dict[str, str]
    """Why each of the others cannot be read, by its path."""


@takes_objects(images=["images"], several=["images"])
def predict(
    model: str | Path,
    images: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    site: str | None = None,
    dicom_sr: str | Path | None = None,
    columns: NamedColumns = None,
    device: str = "auto",
    precision: str = "auto",
    any_image: bool = False,
) -> pd.DataFrame:
    """Score files, folders or manifests. The images stream through; none is cached.

    `site` picks the normalisation statistics, `source` or `target`; by default the adapted site's.
    An image of another kind than the model's is not `applicable`: it has a `reason`, and neither a
    prediction nor probabilities. `any_image` turns that check off.
    By default, 1,000 cases or more are scored in bf16 where the processor has it. The decisions
    are those of `precision="float32"`.

    If only some images can be read, those are scored and written, and then a `PartlyScoredError`
    is raised, which holds their table.
    """
    places = [images] if isinstance(images, str | Path) else images
    if not places:
        raise InputError("No images are given. Name files, folders or manifests.")
    with ExitStack() as outputs:
        table_draft, reports_draft = _drafts(outputs, out, dicom_sr)
        precision = one_of("precision", precision, PRECISIONS)
        saved = SavedModel.open(model, site, device)
        card, cases = saved.card, cases_to_score(saved.card, places, columns)
        if saved.wants_bf16(len(cases), precision) and _may_tie_within_a_study(cases, card):
            precision = "float32"
        if reports_draft:
            _check_structured_reports(cases, card)
        unreadable: dict[int, str] = {}
        chunks = stream_readable(cases.refs, card.preprocessing, unreadable, wanted="samples")
        scorer = saved.scorer(len(cases), any_image=any_image, precision=precision)
        parts = (part for _, part in scorer.each(chunks))
        scored, probabilities = scored_cases(cases, unreadable, parts)
        table = scored_table(scored, card, probabilities, scorer.screen)
        warn_of_surprises(table)
        if table_draft:
            write_predictions(table, table_draft)
        if reports_draft:
            _write_structured_reports(scored, card, table, reports_draft)
    raise_if_partly_scored(cases, unreadable, table, out)
    return table


def cases_to_score(card: ModelCard, places: Sequence[str | Path], columns: NamedColumns) -> Cases:
    findings = SeveralFindings.for_model(card)
    each = [
        read_cases(one, findings=findings, columns=columns, keep_missing=True) for one in places
    ]
    return bagged_for(card, Cases.concatenate(each), needs_labels=False)


def scored_cases(
    cases: Cases, unreadable: Mapping[int, str], parts: Iterable[np.ndarray]
) -> tuple[Cases, np.ndarray]:
    """The readable cases and their probabilities. Taking the `parts` fills `unreadable`."""
    probabilities = list(parts)
    if not probabilities:
        raise InputError(f"No image can be read:{_listing(cases, unreadable)}")
    readable = np.delete(np.arange(len(cases)), list(unreadable))
    return cases.select(readable), np.concatenate(probabilities)


def scored_table(
    cases: Cases,
    card: ModelCard,
    probabilities: np.ndarray,
    screen: Screen,
    kept: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row for each case that was scored behind the screen, or for those of the mask `kept`."""
    headers = read_headers(cases.refs, list(dict.fromkeys([*KEYWORDS, *STUDY_KEYWORDS])))
    reasons = pd.Series(screen.reasons(headers), dtype=str)
    is_applicable = reasons == ""
    synthetic = card.synthetic or cases.is_synthetic
    table = prediction_table(respell_labels(cases, card.classes), card, probabilities, synthetic)
    table = table.rename(columns={name: f"given_{name}" for name in VERDICT_COLUMNS})
    table = table.loc[:, ~table.columns.duplicated()]
    table.loc[~is_applicable, "prediction"] = ""
    table.loc[~is_applicable, card.labels.probability_columns] = np.nan
    table = table.assign(applicable=is_applicable, reason=reasons)
    for name, cells in study_columns(headers).items():
        if (cells != "").any():  # What a manifest says comes first.
            table[name] = table[name].mask(table[name] == "", cells) if name in table else cells
    if kept is not None:
        table = table[kept].reset_index(drop=True)
    if "study_uid" in table:
        studies, results = _studies(table), study_results(table, card)
        called = {studies[one.rows[0]]: one.prediction for one in results}
        table["study_prediction"] = [called.get(study, "") for study in studies]
    return table


class StudyResult(NamedTuple):
    rows: list[int]
    """Of the images that speak for the study, the one with the strongest finding first."""
    probabilities: np.ndarray
    decided: Any
    """As a label."""
    prediction: str

    def images(self, refs: Sequence[ImageRef]) -> ImageRef:
        """What a DICOM result refers to."""
        files = tuple(file for row in self.rows for file in refs[row].files)
        return replace(refs[self.rows[0]], files=files)


def study_results(table: pd.DataFrame, card: ModelCard) -> list[StudyResult]:
    """For each study that has one. Each finding is judged by its strongest applicable image.

    A mean would hide what only one side or view shows.
    """
    scored, labels = table[table["applicable"]], card.labels
    if scored.empty:
        return []
    probabilities, studies = scored[labels.probability_columns].to_numpy(float), _studies(scored)
    speakers, parts = [], []
    for problem in labels.problems:
        own = problem.probabilities_of(probabilities)
        strength = pd.Series(problem.labels.likeliest_finding(own)[1])
        speakers.append(strength.groupby(studies.to_numpy(), sort=False).idxmax().to_numpy())
        parts.append(own[speakers[-1]])
    joined = labels.joined_probabilities(parts)
    decided, strongest = card.decide(joined), labels.likeliest_finding(probabilities)[1]
    rows = (
        [scored.index[at] for at in sorted(set(own), key=lambda at: -strongest[at])]
        for own in np.transpose(speakers)
    )
    return list(map(StudyResult, rows, joined, decided, map(str, labels.decode(decided))))


def warn_of_surprises(table: pd.DataFrame) -> None:
    decided = table.loc[table["applicable"], "prediction"]
    if refused := len(table) - len(decided):
        log.warning(
            "%s of %s images are not for this model, and have no prediction. The column 'reason' "
            "says why. If they are of its kind after all, adapt it to them or add --any-image.",
            f"{refused:,}",
            f"{len(table):,}",
        )
    if len(decided) > 1 and decided.nunique() == 1:
        log.warning("Every one of the %d predictions is %s.", len(decided), decided.iloc[0])


def write_predictions(table: pd.DataFrame, path: Path) -> None:
    write_csv(table.assign(applicable=np.where(table["applicable"], "true", "false")), path)


def prediction_table(
    cases: Cases, card: ModelCard, probabilities: np.ndarray, synthetic: bool
) -> pd.DataFrame:
    scores = pd.DataFrame(probabilities, columns=card.labels.probability_columns)
    scores.insert(0, "prediction", card.labels.decode(card.decide(probabilities)))
    subgroups = cases.table.drop(columns=list(COLUMNS))
    table = pd.concat([cases.table[LEADING_COLUMNS], scores, subgroups], axis="columns")
    return marked(table, synthetic)


def raise_if_partly_scored(
    cases: Cases, unreadable: Mapping[int, str], table: pd.DataFrame, out: str | Path | None
) -> None:
    if not unreadable:
        return
    place = "this error's `table`" if out is None else out
    error = PartlyScoredError(
        f"{len(unreadable):,} of {len(cases):,} images cannot be read. The other {len(table):,} "
        f"are scored, in {place}. Repair these, and score them apart:{_listing(cases, unreadable)}"
    )
    error.table = table
    error.unreadable = {cases.refs[at].name: reason for at, reason in unreadable.items()}
    raise error


def _may_tie_within_a_study(cases: Cases, card: ModelCard) -> bool:
    """Among several classes, the last digits decide which of two images speaks for their study."""
    if card.thresholds:
        return False
    studies = read_headers(cases.refs, ["StudyInstanceUID"])["StudyInstanceUID"]
    return "study_uid" in cases.table or bool(studies[studies != ""].duplicated().any())


def _studies(table: pd.DataFrame) -> pd.Series:
    """An image with no study is one of its own. Anonymisers may give many patients one UID."""
    uids = table.get("study_uid", table["path"])
    return (
        uids.mask(uids == "", table["path"])
        + " "
        + table["patient"].where(table["patient"] != table["path"], "")
    )


def _listing(cases: Cases, unreadable: Mapping[int, str]) -> str:
    return "".join(f"\n  {cases.refs[at].name}: {reason}" for at, reason in unreadable.items())


def _drafts(
    outputs: ExitStack, out: str | Path | None, dicom_sr: str | Path | None
) -> tuple[Path | None, Path | None]:
    """Where to write the table and the reports. They get their names when `outputs` closes."""
    if dicom_sr is None:
        return None if out is None else outputs.enter_context(new_file(Path(out))), None
    folder = Path(dicom_sr).resolve()
    reports = outputs.enter_context(new_folder(Path(dicom_sr)))
    if out is not None and folder in Path(out).resolve().parents:
        return reports / Path(out).resolve().relative_to(folder), reports
    return _drafts(outputs, out, None)[0], reports


def _check_structured_reports(cases: Cases, card: ModelCard) -> None:
    """Refuse a readable image that can have no report. An unreadable one is listed later."""
    from medda.reporting.dicom_sr import require_dicom

    for ref in cases.refs:
        if read_headers(ref.members, ["StudyInstanceUID"])["StudyInstanceUID"].nunique() > 1:
            raise InputError(
                f"A DICOM result belongs to one study, and this case has several: {ref.name}\n"
                "Score each study apart, or leave --dicom-sr out."
            )
        try:
            require_dicom([ref])
        except InputError:
            if any(stream_readable([ref], card.preprocessing, {})):
                raise


def _write_structured_reports(
    cases: Cases, card: ModelCard, table: pd.DataFrame, folder: Path
) -> None:
    from medda.reporting.dicom_sr import write_structured_report

    for one in study_results(table, card):
        write_structured_report(
            one.images(cases.refs), card, one.probabilities, one.decided, folder
        )
