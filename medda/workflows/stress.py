"""`stress`: score a model under each generator and severity, and see where it breaks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from medda.data.cache import stream_pixels
from medda.data.cases import Cases
from medda.data.classes import label_indices
from medda.errors import InputError, some_of
from medda.files import new_folder, write_json, write_text
from medda.metrics.summary import summarise
from medda.names import fold
from medda.progress import track
from medda.reporting.stress_page import stress_page
from medda.reporting.stress_result import Curves, Metrics, StressTest
from medda.runs.card import ModelCard
from medda.scanner import CORRUPTIONS
from medda.scanner.virtual import VirtualScanner
from medda.tables import write_csv
from medda.workflows.running.predictions import is_synthetic
from medda.workflows.stress_options import Floor, read_floors, read_severities, suited_to
from medda.workflows.train import NamedColumns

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
    columns: NamedColumns = None,
    device: str = "auto",
    other_patients: bool = False,
) -> StressTest:
    """Write stress.html, stress.json and stress.csv. Corrupted images are never stored.

    `corruptions` holds names, or `name:severity`; by default, all that suit the model's modality.
    `against` is a second model, which sees the same corrupted images. Images and patients that a
    model learnt from are left out; `other_patients` says that equal names are a coincidence.
    """
    floors, severities = read_floors(floor), read_severities(corruptions)
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    with new_folder(Path(out)) as folder:
        models = _load_models(model, against, site, device)
        card, paths = models[0].card, [model, against] if against else [model]
        cases, clean, notes = _test_cases(
            list(zip(paths, models, strict=True)), data, columns, by_name=not other_patients
        )
        severities = severities or suited_to(card.preprocessing.modality)
        result = StressTest(
            models=_curves(models, cases, clean, severities, seed),
            parameters={
                name: {level: CORRUPTIONS.load(name).parameters_at(level) for level in tested}
                for name, tested in severities.items()
            },
            floors=floors,
            positive_class=card.decision.positive_class,
            cases=len(cases),
            units=cases.table["patient"].nunique(),
            unit=cases.unit,
            seed=seed,
            synthetic=any(one.card.synthetic for one in models) or is_synthetic(cases),
            notes=[*notes, *_notes(cases, card.classes)],
        )
        write_json(folder / "stress.json", result.as_dict())
        write_csv(result.as_table(), folder / "stress.csv")
        write_text(folder / "stress.html", stress_page(result))
    return result


def _curves(
    models: list["Model"],
    cases: Cases,
    clean: list[np.ndarray],
    severities: dict[str, list[int]],
    seed: int,
) -> list[Curves]:
    curves = [
        Curves(
            name,
            one.card.method,
            one.site,
            _metrics(one, cases, scores, seed),
            {name: {} for name in severities},
        )
        for name, one, scores in zip(("model", "against"), models, clean, strict=False)
    ]
    conditions = [(name, severity) for name in severities for severity in severities[name]]
    log.info("Scoring %s cases in %d ways.", len(cases), len(conditions))
    for name, severity in track(conditions, "Stress test", total=len(conditions)):
        scanner = VirtualScanner(f"{name}:{severity}", seed)
        for one, metrics in zip(curves, _score(models, cases, scanner, seed), strict=True):
            one.corrupted[name][severity] = metrics
    return curves


def _load_models(
    model: str | Path, against: str | Path | None, site: str | None, device: str
) -> list["Model"]:
    from medda.devices import choose_device
    from medda.models.model import load_model

    first = load_model(model, site, choose_device(device))
    if against is None:
        return [first]
    second = load_model(against, device=choose_device(device))
    if _task(first.card) != _task(second.card):
        raise InputError(
            f"{model} and {against} cannot be compared, because their classes or their positive "
            f"class differ: {some_of(first.card.classes)} against {some_of(second.card.classes)}. "
            "Give --against a model of the same task."
        )
    return [first, second]


def _task(card: ModelCard) -> tuple[set[str], str]:
    return set(map(fold, card.classes)), fold(card.decision.positive_class or "")


def _test_cases(
    models: list[tuple[str | Path, "Model"]],
    data: str | Path,
    columns: NamedColumns,
    *,
    by_name: bool,
) -> tuple[Cases, list[np.ndarray], list[str]]:
    """The labelled cases that no model learnt from, their clean probabilities, and notes."""
    from medda.models.model import model_folder
    from medda.workflows.running.new_cases import read_labelled, score_and_check
    from medda.workflows.running.overlap import Past

    pasts = [Past.of(model_folder(path)) for path, _ in models]
    card = pasts[0].labelled(models[0][1].card)
    given = read_labelled(data, card, columns)
    cases = given.select(given.table["label"] != "")
    if cases.table["label"].nunique() < 2:
        raise InputError(
            f"A stress test needs labelled images of two or more classes, and {data} lacks them. "
            f"Give class folders ({some_of(card.classes)}), or a manifest with a 'label' column."
        )
    is_new, clean, notes = np.ones(len(cases), dtype=bool), [], []
    for past, (_, model) in zip(pasts, models, strict=True):
        probabilities, overlap = score_and_check(model, past, cases, by_name=by_name)
        is_new &= (overlap.reasons == "").to_numpy()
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


def _score(
    models: list["Model"], cases: Cases, scanner: VirtualScanner, seed: int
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


def _notes(cases: Cases, classes: Sequence[str]) -> Iterator[str]:
    present = set(cases.table["label"])
    if absent := [name for name in classes if name not in present]:
        yield f"Classes with no case here, which the means leave out: {some_of(absent)}."
    if cases.unit == "image":
        yield "No patients are known. If some have several images, the intervals are too narrow."
