"""One source, target and seed, read and made ready for any number of methods."""

from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from medda.data.pixels import Pixels
from medda.data.sets import CaseSet, Study
from medda.data.study import assemble_study
from medda.errors import InputError
from medda.label_space import LabelSpace
from medda.models.encoder import Encoder
from medda.models.features import FeatureCache
from medda.models.inputs import EncodedInputs, Inputs
from medda.models.model import Model
from medda.recipe.schema import Recipe
from medda.runs.card import Site
from medda.runs.record import Unit
from medda.runs.seen import SeenImages
from medda.training.data import Labelled, SourceData, TrainingData
from medda.training.fitting import Fitted
from medda.training.hardware import Hardware
from medda.training.plan import Plan, check_recipe, make_plan
from medda.training.workbench import Workbench
from medda.workflows.running.phantom import on_the_phantom
from medda.workflows.running.predictions import is_synthetic, prediction_table
from medda.workflows.running.provenance import Timings


class Feeder:
    """Turns pixels into what the encoder's kind of training takes."""

    def __init__(self, encoder: Encoder, hardware: Hardware) -> None:
        self.device = hardware.device
        self.cache = FeatureCache(encoder) if encoder.frozen else None

    def __call__(self, pixels: Pixels) -> Inputs:
        if self.cache is None:
            return Inputs(pixels, self.device)
        return EncodedInputs(pixels, self.device, self.cache.features(pixels))


@dataclass(frozen=True)
class Scorable:
    """Cases that models are scored on. Training never holds one."""

    cases: CaseSet
    inputs: Inputs
    _logits: WeakKeyDictionary[Model, dict[Site, np.ndarray]] = field(
        default_factory=WeakKeyDictionary, init=False
    )
    """Every method of a comparison reports the same baseline, which is scored once."""

    def predictions(self, model: Model, synthetic: bool) -> pd.DataFrame:
        known = self._logits.setdefault(model, {})
        if model.site not in known:
            known[model.site] = model.logits(self.inputs)
        probabilities = model.card.calibration.apply(known[model.site])
        return prediction_table(self.cases.cases, model.card, probabilities, synthetic)


@dataclass(frozen=True)
class Task:
    bench: Workbench
    evaluated: Scorable
    source_test: Scorable | None
    cases: pd.DataFrame
    transductive: bool
    simulated_shift: bool
    notes: tuple[str, ...]
    timings: Timings
    baselines: dict[str, Fitted] = field(default_factory=dict)
    """Those made so far, by their recipe's text."""
    seen_before: SeenImages | None = None
    """What the finished model that this task adapts was made from."""

    @property
    def source_unit(self) -> Unit | None:
        return self.source_test.cases.cases.unit if self.source_test else None

    @property
    def fingerprints(self) -> dict[str, str]:
        data = self.bench.data
        prints = {"target": data.target, "evaluated": self.evaluated.inputs}
        if self.source_test:
            prints["source_test"] = self.source_test.inputs
        digests = {name: inputs.pixels.fingerprint for name, inputs in prints.items()}
        if data.source:
            digests["train"] = data.source.train.fingerprint
            digests["validation"] = data.source.validation.fingerprint
        return digests

    @cached_property
    def seen(self) -> SeenImages:
        """What this task's models are made from."""
        source, target = self.bench.data.source, _digests(self.bench.data.target)
        if self.seen_before:
            return self.seen_before.adapted_to(target)
        parts = (source.train, source.validation) if source else ()
        labelled = [digest for part in parts for digest in _digests(part.inputs)]
        return SeenImages.of(labelled or None, target, self.bench.synthetic)

    def plan(self, recipe: Recipe) -> Plan:
        data, hardware = self.bench.data, self.bench.hardware
        check_recipe(recipe, self.bench.encoder, hardware.fabric.world_size)
        if (stated := recipe.decision.prevalence) is not None:
            LabelSpace(data.classes, data.positive_class).shares(stated)
        if data.positive_class is None and recipe.decision.wanted is not None:
            raise InputError(
                f"decision.rule={recipe.decision.rule} sets a threshold between two classes, and "
                f"there are {len(data.classes)}. Remove decision.rule and decision.wanted, or "
                "merge the classes into two with data.rename."
            )
        source_samples = len(data.source.train.inputs) if data.source else 0
        return make_plan(recipe, source_samples, len(data.target))


def _digests(inputs: Inputs) -> list[str]:
    assert isinstance(inputs.pixels, Pixels)
    return inputs.pixels.digests


def prepare_task(recipe: Recipe) -> Task:
    """Everything that can refuse a recipe happens here, before any training."""
    timings, hardware, model = Timings(), Hardware(recipe.train), recipe.model
    with hardware.own_randomness(recipe.seed):
        encoder = Encoder(model.backbone, model.image_size, model.freeze, model.weights)
    check_recipe(recipe, encoder, hardware.fabric.world_size)
    with timings.of("images"):
        data = recipe.data if recipe.data.has_paths else on_the_phantom(recipe.data)
        study = assemble_study(data, recipe.pipeline, recipe.seed)
    with timings.of("features"):
        feed = Feeder(encoder.to(hardware.device), hardware)
        training_data = _training_data(study, feed)
        evaluated, test = (
            Scorable(part, feed(part.pixels)) for part in (study.evaluated, study.test)
        )
    synthetic = is_synthetic(study.train.cases) or is_synthetic(study.evaluated.cases)
    return Task(
        bench=Workbench(encoder, training_data, hardware, synthetic),
        evaluated=evaluated,
        source_test=test,
        cases=study.cases,
        transductive=study.transductive,
        simulated_shift=study.simulated_shift,
        notes=(*encoder.notes, *study.notes),
        timings=timings,
    )


def _training_data(study: Study, feed: Feeder) -> TrainingData:
    parts = [study.train, study.labelled_target] if study.labelled_target else [study.train]
    pixels = Pixels.concatenate([part.pixels for part in parts])
    source = SourceData(
        train=Labelled(feed(pixels), np.concatenate([part.labels for part in parts])),
        own_samples=len(study.train.pixels),
        validation=Labelled(feed(study.validation.pixels), study.validation.labels),
        validation_units=study.validation.cases.table["patient"].nunique(),
    )
    return TrainingData(study.classes, study.positive_class, feed(study.target), source)
