"""`stress`: score a model under each generator and severity, and see where it breaks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from medda.data.cache import stream_pixels
from medda.data.cases import Cases
from medda.data.classes import label_indices, match_labels
from medda.data.names import fold
from medda.data.sources import read_cases
from medda.errors import InputError, some_of
from medda.files import require_unused, write_json, write_text
from medda.metrics.summary import summarise
from medda.progress import track
from medda.reporting.stress_page import stress_page
from medda.reporting.stress_result import Curves, Metrics, StressTest
from medda.runs.card import ModelCard
from medda.scanner import CORRUPTIONS
from medda.scanner.virtual import VirtualScanner
from medda.tables import write_csv
from medda.workflows.running.predictions import is_synthetic
from medda.workflows.stress_options import Floor, read_floors, read_severities, suited_to

if TYPE_CHECKING:
    from medda.models.model import Model


log = logging.getLogger(__name__)


def stress(
    model: str | Path,
    data: str | Path,
    *,
    out: str | Path,
    corruptions: str | Sequence[str] = (),
    against: str | Path | None = None,
    floor: Floor = (),
    site: str | None = None,
    seed: int = 0,
) -> StressTest:
    """Write stress.html, stress.json and stress.csv. Corrupted images are never stored.

    `corruptions` holds names, or `name:severity`; by default, all that suit the model's modality.
    `against` is a second model, which sees the same corrupted images.
    """
    folder = require_unused(Path(out))
    floors, severities = read_floors(floor), read_severities(corruptions)
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    every_case = read_cases(data)
    models = _load_models(model, against, site)
    card = models[0].card
    cases = _labelled(every_case, card.classes, data)
    severities = severities or suited_to(card.preprocessing.modality)

    log.info(
        "Scoring %s cases clean, then %d ways.", len(cases), sum(map(len, severities.values()))
    )
    curves = [
        Curves(name, one.card.method, one.site, clean, {name: {} for name in severities})
        for name, one, clean in zip(
            ("model", "against"), models, _score(models, cases, None, seed), strict=False
        )
    ]
    conditions = [(name, severity) for name in severities for severity in severities[name]]
    for name, severity in track(conditions, "Stress test", total=len(conditions)):
        scanner = VirtualScanner(f"{name}:{severity}", seed)
        for one, metrics in zip(curves, _score(models, cases, scanner, seed), strict=True):
            one.corrupted[name][severity] = metrics

    result = StressTest(
        models=curves,
        parameters={
            name: {severity: CORRUPTIONS.load(name).parameters_at(severity) for severity in tested}
            for name, tested in severities.items()
        },
        floors=floors,
        positive_class=card.decision.positive_class,
        cases=len(cases),
        units=cases.table["patient"].nunique(),
        unit=cases.unit,
        seed=seed,
        synthetic=any(one.card.synthetic for one in models) or is_synthetic(cases),
        notes=list(_notes(every_case, cases, card.classes)),
    )
    write_json(folder / "stress.json", result.as_dict())
    write_csv(result.as_table(), folder / "stress.csv")
    write_text(folder / "stress.html", stress_page(result))
    return result


def _load_models(model: str | Path, against: str | Path | None, site: str | None) -> list["Model"]:
    from medda.models.model import load_model

    first = load_model(model, site)
    if against is None:
        return [first]
    second = load_model(against)
    if _task(first.card) != _task(second.card):
        raise InputError(
            f"{model} and {against} cannot be compared, because their classes or their positive "
            f"class differ: {some_of(first.card.classes)} against {some_of(second.card.classes)}. "
            "Give --against a model of the same task."
        )
    return [first, second]


def _task(card: ModelCard) -> tuple[set[str], str]:
    return set(map(fold, card.classes)), fold(card.decision.positive_class or "")


def _labelled(cases: Cases, classes: Sequence[str], data: str | Path) -> Cases:
    labelled = match_labels(cases, classes, str(data)).select(cases.table["label"] != "")
    if labelled.table["label"].nunique() < 2:
        raise InputError(
            f"A stress test needs labelled images of two or more classes, and {data} lacks them. "
            f"Give class folders ({some_of(classes)}), or a manifest with a 'label' column."
        )
    return labelled


def _score(
    models: list["Model"], cases: Cases, scanner: VirtualScanner | None, seed: int
) -> list[Metrics]:
    """Each model's metrics. Models that prepare images alike share the work."""
    chunks = defaultdict(list)
    for preprocessing in {model.card.preprocessing for model in models}:
        # Past the cache, which dozens of corrupted copies would fill.
        for pixels in stream_pixels(cases.refs, preprocessing, scanner):
            for place, model in enumerate(models):
                if model.card.preprocessing == preprocessing:
                    chunks[place].append(model.probabilities(pixels))
    return [
        _metrics(model, cases, np.concatenate(chunks[place]), seed)
        for place, model in enumerate(models)
    ]


def _metrics(model: "Model", cases: Cases, probabilities: np.ndarray, seed: int) -> Metrics:
    classes, positive = model.card.classes, model.card.decision.positive_class
    return summarise(
        label_indices(cases, classes),
        probabilities,
        model.decide(probabilities),
        cases.table["patient"].to_numpy(),
        None if positive is None else classes.index(positive),
        seed=seed,
    )


def _notes(every_case: Cases, cases: Cases, classes: Sequence[str]) -> Iterator[str]:
    if unlabelled := len(every_case) - len(cases):
        yield f"Cases with no label, which were left out: {unlabelled:,}."
    present = set(cases.table["label"])
    if absent := [name for name in classes if name not in present]:
        yield f"Classes with no case here, which the means leave out: {some_of(absent)}."
    if training := (cases.table["split"] == "train").sum():
        yield f"Cases from a training split: {training:,}. A model that saw them is flattered."
    if cases.unit == "image":
        yield "No patients are known. If some have several images, the intervals are too narrow."
