"""`stress`: score a model under each generator and severity, and see where it breaks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medda.data.cases import Cases
from medda.data.new_cases import TrainingSet
from medda.errors import InputError, some_of, unknown_name
from medda.files import new_folder
from medda.imaging.settings import Modality
from medda.label_space import LabelSpace
from medda.names import NamedColumns, fold
from medda.reporting.document import Document
from medda.reporting.formats import DEFAULT_FORMATS, check_formats, write_document
from medda.runs.record import Unit
from medda.runs.versioned import FORMAT_VERSION
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES
from medda.scanner.profile import parse_scanner
from medda.tables import write_csv
from medda.workflows.objects import takes_objects
from medda.workflows.scoring import SavedModel
from medda.workflows.stress.curves import METRICS, Curves, measure_curves
from medda.workflows.stress.page import stress_report

DEFAULT_FLOOR = 0.8

Floor = float | str | Mapping[str, float] | Sequence[str]
"""One number for every metric, numbers by metric, or texts such as `0.8` and `auc=0.9`."""


@takes_objects(images=["data"])
def stress(
    model: str | Path,
    data: str | Path,
    *,
    out: str | Path,
    formats: str | Sequence[str] = DEFAULT_FORMATS,
    corruptions: str | Sequence[str] = (),
    against: str | Path | None = None,
    floor: Floor = (),
    site: str | None = None,
    seed: int = 0,
    columns: NamedColumns = None,
    device: str = "auto",
    other_patients: bool = False,
) -> "StressTest":
    """Write the report in `formats`, and stress.csv. Corrupted images are never stored.

    `corruptions` holds names, or `name:severity`; by default, all that suit the model's modality.
    `against` is a second model, which sees the same corrupted images. Images and patients that a
    model learnt from are left out; `other_patients` says that equal names are a coincidence.
    """
    floors, severities = read_floors(floor), read_severities(corruptions)
    formats = check_formats(formats)
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    with new_folder(Path(out)) as folder:
        models = _open_models(model, against, site, device)
        card = models[0].card
        cases, clean, notes = _test_cases(models, data, columns, other_patients=other_patients)
        severities = severities or suited_to(card.preprocessing.modality)
        result = StressTest(
            models=measure_curves(models, cases, clean, severities, seed),
            parameters={
                name: {level: CORRUPTIONS.load(name).parameters_at(level) for level in tested}
                for name, tested in severities.items()
            },
            floors=floors,
            positive_class=card.labels.positive_class,
            cases=len(cases),
            units=cases.table["patient"].nunique(),
            unit=cases.unit,
            seed=seed,
            synthetic=any(one.card.synthetic for one in models) or cases.is_synthetic,
            notes=[*notes, *_notes(cases, card.classes)],
        )
        write_document(result.report, folder, formats)
        write_csv(result.as_table(), folder / "stress.csv")
    return result


@dataclass(frozen=True)
class StressTest:
    """One or two models, scored on the same corrupted cases."""

    models: list[Curves]
    parameters: dict[str, dict[int, dict[str, float]]]
    """The physical parameters of each generator and severity."""
    floors: dict[str, float]
    positive_class: str | None
    cases: int
    units: int
    unit: Unit
    seed: int
    synthetic: bool
    notes: list[str]

    @cached_property
    def report(self) -> Document:
        return stress_report(self)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def breaking_points(self, curves: Curves) -> dict[str, dict[str, int | None]]:
        """By generator and metric, the severity at which the floor is first missed."""
        return {
            corruption: {m: curves.first_below(corruption, m, self.floors[m]) for m in METRICS}
            for corruption in self.parameters
        }

    def as_dict(self) -> dict[str, Any]:
        """The content of stress.json."""
        content = asdict(self)
        for described, curves in zip(content["models"], self.models, strict=True):
            described["first_below_floor"] = self.breaking_points(curves)
        return {"format_version": FORMAT_VERSION, "kind": "stress test", **content}

    def as_table(self) -> pd.DataFrame:
        """The content of stress.csv: a row for each model, generator, severity and metric."""
        return pd.DataFrame(
            {"model": curves.name, "corruption": corruption, "severity": severity, "metric": metric}
            | asdict(estimate)
            | {"floor": self.floors[metric], "synthetic": self.synthetic}
            for curves in self.models
            for corruption in self.parameters
            for metric in METRICS
            for severity, estimate in curves.curve(corruption, metric).items()
        )


def read_floors(floor: Floor) -> dict[str, float]:
    """Each metric's floor. One that names its metric wins over one that does not."""
    if isinstance(floor, Mapping):
        floor = [f"{metric}={value}" for metric, value in floor.items()]
    given = {}
    for text in [str(floor)] if isinstance(floor, str | int | float) else floor:
        name, _, number = text.rpartition("=")
        metric = name.strip().lower()
        if metric and metric not in METRICS:
            raise InputError(unknown_name("metric for --floor", name, METRICS))
        given[metric] = _share(number)
    return {metric: given.get(metric, given.get("", DEFAULT_FLOOR)) for metric in METRICS}


def _share(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise InputError(f"A floor is a number from 0 to 1, such as 0.85, and not '{text}'.")


def read_severities(corruptions: str | Sequence[str]) -> dict[str, list[int]]:
    """The severities to test of each generator, from texts such as `blur` and `gamma:2`."""
    listed = corruptions if isinstance(corruptions, str) else ",".join(corruptions)
    wanted: dict[str, set[int]] = defaultdict(set)
    for text in filter(None, map(str.strip, listed.split(","))):
        if ":" not in text:
            wanted[CORRUPTIONS.check(text)].update(SEVERITIES)
            continue
        (step,) = parse_scanner(text)
        if step.severity is None or step.model_extra:
            raise InputError(
                f"A stress test steps through severities, so give '{text}' as {step.name} or "
                f"{step.name}:3. To score other parameters, run `medda corrupt`, then `evaluate`."
            )
        wanted[step.name].add(step.severity)
    return {name: sorted(severities) for name, severities in wanted.items()}


def suited_to(modality: Modality) -> dict[str, list[int]]:
    """Every severity of the general generators and of the modality's own."""
    suited = (
        name for name in CORRUPTIONS if CORRUPTIONS.load(name).modality in ("neutral", modality)
    )
    return {name: list(SEVERITIES) for name in suited}


def _open_models(
    model: str | Path, against: str | Path | None, site: str | None, device: str
) -> list[SavedModel]:
    first = SavedModel.open(model, site, device)
    first.card.labels.require_exclusive("`medda stress`")
    if against is None:
        return [first]
    second = SavedModel.open(against, device=device)
    second.card.labels.require_exclusive("`medda stress`")
    if _task(first.card.labels) != _task(second.card.labels):
        raise InputError(
            f"{model} and {against} cannot be compared, because their classes or their positive "
            f"class differ: {some_of(first.card.classes)} against {some_of(second.card.classes)}. "
            "Give --against a model of the same task."
        )
    return [first, second]


def _task(labels: LabelSpace) -> tuple[set[str], str]:
    return set(map(fold, labels.classes)), fold(labels.positive_class or "")


def _test_cases(
    models: list[SavedModel],
    data: str | Path,
    columns: NamedColumns,
    *,
    other_patients: bool,
) -> tuple[Cases, list[np.ndarray], list[str]]:
    """The labelled cases that no model learnt from, their clean probabilities, and notes."""
    pasts = [TrainingSet.of(model.folder, model.card) for model in models]
    card = pasts[0].card
    given = pasts[0].read_labelled(data, columns)
    cases = given.select(given.table["label"] != "")
    if cases.table["label"].nunique() < 2:
        raise InputError(
            f"A stress test needs labelled images of two or more classes, and {data} lacks them. "
            f"Give class folders ({some_of(card.classes)}), or a manifest with a 'label' column."
        )
    is_new, clean, notes = np.ones(len(cases), dtype=bool), [], []
    for past, model in zip(pasts, models, strict=True):
        probabilities, overlap = past.score_and_check(
            cases, model.probabilities.each, other_patients=other_patients
        )
        is_new &= overlap.is_new
        clean.append(probabilities)
        notes.append(overlap.unchecked)
    if cases.table["label"][is_new].nunique() < 2:
        raise InputError(
            f"{data} is no test: training used {(~is_new).sum():,} of its {len(cases):,} labelled "
            "cases, or their patients. Give images that are new to the model or, if equal names "
            "are a coincidence, add --other-patients."
        )
    if unlabelled := len(given) - len(cases):
        notes.append(f"Cases with no label, which were left out: {unlabelled:,}.")
    if seen := (~is_new).sum():
        notes.append(f"Cases or patients used in training, which were left out: {seen:,} cases.")
    said_once = list(dict.fromkeys(filter(None, notes)))
    return cases.select(is_new), [scores[is_new] for scores in clean], said_once


def _notes(cases: Cases, classes: Sequence[str]) -> Iterator[str]:
    present = set(cases.table["label"])
    if absent := [name for name in classes if name not in present]:
        yield f"Classes with no case here, which the means leave out: {some_of(absent)}."
    if cases.unit == "image":
        yield "No patients are known. If some have several images, the intervals are too narrow."
