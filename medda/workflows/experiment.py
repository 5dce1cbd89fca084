"""A study on its hardware, behind its backbone: ready for any number of methods to be run on."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from medda.data.cohort import Cohort
from medda.data.pixels import Pixels
from medda.data.study import CaseSet, Study
from medda.errors import InputError
from medda.files import sha256_of, write_text
from medda.methods import BASELINE, baseline_recipe, create_method
from medda.methods.tuning import tune_backbone
from medda.models.encoder import Encoder
from medda.models.features import FeatureCache
from medda.models.inference import sample_logits
from medda.models.inputs import Bags, EncodedInputs, Inputs
from medda.models.model import Model, starting_encoder
from medda.models.pooling import Attention
from medda.recipe.loading import recipe_text
from medda.recipe.schema import Recipe
from medda.reporting.clinical.evaluation import require_judgeable
from medda.runs.card import BagPooling, holds_model
from medda.runs.record import RunRecord, Timings
from medda.runs.run import SYNTHETIC, Run, marked
from medda.runs.seen import SEEN_FILE, short_digest
from medda.tables import write_csv
from medda.training.attention import fit_attention, single_images
from medda.training.data import FewLabels, Labelled, SourceData, TrainingData
from medda.training.hardware import Hardware
from medda.training.loop import Observer
from medda.training.trainer import Baseline, Trainer, TrainingLog
from medda.workflows.known_images import SiteImages
from medda.workflows.predict import prediction_table
from medda.workflows.resuming import Identity, require_same_labels

BASELINE_STAGE, MODEL_STAGE = "baseline", "model"


class Fitted(NamedTuple):
    model: Model
    log: TrainingLog


@dataclass
class Experiment:
    study: Study
    encoder: Encoder
    hardware: Hardware
    timings: Timings
    original: Baseline | None = None
    """The finished model that is adapted, which stands in for a baseline."""
    is_tuned: bool = True
    """False while the encoder has its tuning still ahead."""
    parent: Path | None = None
    """The original's folder."""

    def __post_init__(self) -> None:
        self._baselines: dict[str, Baseline] = {}
        if self.is_tuned:
            self._learn_attention(self.encoder)
        self._use(self.encoder, self.is_tuned)

    @classmethod
    def prepare(cls, recipe: Recipe, cohort: Cohort | None = None) -> Self:
        """Read the recipe's images, once it is known that its method and backbone go together."""
        timings, hardware, model = Timings(), Hardware(recipe.train), recipe.model
        method, pipeline = create_method(recipe.method), recipe.pipeline
        if model.pooling == "logits" and pipeline.stated_wholeness is None:
            pipeline = pipeline.model_copy(update={"whole_volume": False})
        has_disc = model.optic_disc and recipe.preprocessing.modality == "fundus"
        with hardware.own_randomness(recipe.seed):
            encoder = starting_encoder(
                model.backbone,
                model.image_size,
                model.freeze,
                model.weights,
                optic_disc=has_disc,
                channels=pipeline.channels,
            )
        if pipeline.channels > 3 and not encoder.is_volumetric:
            raise InputError(
                f"{model.backbone} takes three channels. Give no more sequences or windows, or "
                "choose a 3-D backbone such as monai:resnet18."
            )
        method.check(recipe, encoder, hardware.fabric.world_size)
        with timings.of("images"):
            study = Study.assemble(cohort or Cohort(recipe.data), pipeline, recipe.seed)
        with hardware.own_randomness(recipe.seed):
            encoder = _for_the_cases(encoder, study, recipe)
        study = replace(study, notes=(*encoder.notes, *study.notes))
        is_tuned = model.freeze != "after_tuning"
        return cls(study, encoder.to(hardware.device), hardware, timings, is_tuned=is_tuned)

    def complete(self, recipe: Recipe) -> Recipe:
        """With every default written out. Whatever cannot work is refused here, before training."""
        method, source = create_method(recipe.method), self.data.source
        method.check(recipe, self.encoder, self.hardware.fabric.world_size)
        method.check_labels(self.study.labels)
        if not recipe.train.balance_classes:
            self.study.labels.require_exclusive("train.balance_classes=false", "Leave it out.")
        if recipe.train.noisy_labels:
            self.study.labels.require_exclusive("train.noisy_labels", "Leave it out.")
        if recipe.report.prevalence is not None:
            self.study.labels.require_exclusive("One report.prevalence", "Leave it out.")
        if not self.study.labels.exclusive:
            require_judgeable(recipe.report.goals, self.study.labels)
        self.study.labels.require_rule(recipe.decision.rule)
        if recipe.decision.prevalence is not None:
            self.study.labels.shares(recipe.decision.prevalence)
        if self.study.whole_volumes:
            recipe = recipe.changed("preprocessing", whole_volume=True)
        if self.encoder.imported and not recipe.model.head and method.head != "projection":
            recipe = recipe.changed("model", head="linear")  # So that it stays its own network.
        return method.complete(recipe, len(source.train.inputs) if source else 0)

    def identify(self, recipe: Recipe, run: Run) -> Identity:
        """The run's complete settings and fingerprints, which must be those it was started with."""
        is_main = self.hardware.is_main
        started = self.hardware.broadcast(Identity.of_run(run) if is_main else None)
        images = self._fingerprints | self._starting_point(recipe)
        if started is None:
            return Identity(self.complete(recipe), images)
        identity = replace(
            started, recipe=self.complete(started.with_its_defaults(recipe)), images=images
        )
        started.completed().require_same(identity, run.folder)
        if is_main and run.is_finished:
            require_same_labels(run, self.study)
        return identity

    @contextmanager
    def writing(self, run: Run, identity: Identity) -> Iterator[None]:
        """Hold the folder, which gets the run's inputs at once. Only the main process writes."""
        with run.claimed() if self.hardware.is_main else nullcontext():
            if self.hardware.is_main:
                self._begin(run, identity)
            yield

    def baseline(self, recipe: Recipe, run: Run) -> Baseline | None:
        """The fair one for the recipe, if it is wanted or needed. Each is trained once."""
        needs, train = create_method(recipe.method).needs, recipe.train
        is_needed = needs.baseline or train.match_classes or not needs.source
        is_wanted = needs.target and (train.baseline or is_needed)
        if self.original or not is_wanted:
            return self.original
        fair = self.complete(baseline_recipe(recipe))
        if recipe_text(fair) not in self._baselines:
            self.fit(fair, run.checkpoints / BASELINE_STAGE)
        return self._baselines[recipe_text(fair)]

    def fit(
        self,
        recipe: Recipe,
        checkpoints: Path,
        baseline: Baseline | None = None,
        observer: Observer | None = None,
    ) -> Fitted:
        trainer = Trainer(recipe, self.encoder, self.hardware, checkpoints, baseline, observer)
        if not self.is_tuned:
            trainer.encoder = tune_backbone(trainer, self._tuning_data())
            self._learn_attention(trainer.encoder, tuned=True)
            self._use(trainer.encoder)
        model = trainer.fit(create_method(recipe.method), self.data)
        fitted = Fitted(self._with_source_results(model), trainer.log)
        if recipe.method.name == BASELINE:
            self.adopt_baseline(recipe, fitted)
        return fitted

    def adopt_baseline(self, recipe: Recipe, fitted: Fitted) -> Baseline:
        if not self.is_tuned:
            self._use(fitted.model.encoder)
        baseline = Baseline(fitted.model, self.data, self.encoder, self.hardware, fitted.log)
        self._baselines[recipe_text(recipe)] = baseline
        return baseline

    def predict(
        self, run: Run, model: Model, baseline: Baseline | None
    ) -> dict[Path, pd.DataFrame]:
        """Each of the run's tables of predictions, by its place. Every process takes part."""
        tables, evaluated = {}, self.study.evaluated
        for place, one in {run: model, run.baseline: baseline.model if baseline else None}.items():
            if one is None:
                continue
            tables[place.predictions] = self._predictions(one, evaluated, self.evaluated)
            at_source = self._source_predictions(one)
            if at_source is not None and self.source_test is not self.evaluated:
                tables[place.source_predictions] = at_source
        unadapted = baseline.model if baseline else model
        if unadapted.card.sites == ("target", "source") and unadapted.has_site_statistics:
            adabn = unadapted.at_site("target")
            if adabn.network is not model.network:
                tables[run.adabn_predictions] = self._predictions(adabn, evaluated, self.evaluated)
        return tables

    def write(
        self,
        run: Run,
        identity: Identity,
        fitted: Fitted,
        baseline: Baseline | None,
        predictions: dict[Path, pd.DataFrame],
        timings: Timings,
    ) -> None:
        study = self.study
        for path, table in predictions.items():
            write_csv(table, path)
        for place, made in {run.baseline: baseline, run: fitted}.items():
            if made is None:
                continue
            if made.log.history:
                write_csv(marked(pd.DataFrame(made.log.history), study.synthetic), place.history)
            self._site_images.introduce(made.model).save(place.model, self.parent)
            study.seen.write(place.model / SEEN_FILE)
        RunRecord.of_now(
            command="train" if study.source else "adapt",
            method=identity.recipe.method.name,
            synthetic=study.synthetic,
            transductive=study.transductive,
            simulated_shift=study.simulated_shift,
            unit=study.evaluated.cases.unit,
            source_unit=study.source and study.source.test.cases.unit,
            hardware=self.hardware.describe(),
            fingerprints=identity.images,
            timings=self.timings | timings,
            notes=(*study.notes, *(baseline.log.notes if baseline else ()), *fitted.log.notes),
            choice=fitted.log.choice,
            started_in_format=identity.format_version,
        ).write(run.record)

    def _use(self, encoder: Encoder, is_tuned: bool = True) -> None:
        """Feed every set through this encoder, if it is frozen for good."""
        study, self.encoder, self.is_tuned = self.study, encoder, is_tuned
        with self.timings.of("features"):
            self._features = FeatureCache(encoder) if encoder.frozen and is_tuned else None
            self.data = self._training_data()
            self.evaluated = self.data.target  # A model scores the same `Inputs` only once.
            if self.evaluated.pixels.fingerprint != study.evaluated.pixels.fingerprint:
                self.evaluated = self._inputs(study.evaluated.pixels)
            self.source_test = None
            if test := study.source and study.source.test:
                is_same = test is study.evaluated
                self.source_test = self.evaluated if is_same else self._inputs(test.pixels)

    def _learn_attention(self, encoder: Encoder, *, tuned: bool = False) -> None:
        """On frozen features it is fitted once, so every method starts from the same rows."""
        if self.study.source and encoder.frozen and isinstance(encoder.pooling, Attention):
            pixels, labels = self.study.source.training_cases
            with self.timings.of("features"):
                features = FeatureCache(encoder).of_images(Bags(pixels))
                fit_attention(encoder.pooling, features, labels, self.study.labels, tuned=tuned)

    def _tuning_data(self) -> TrainingData:
        """A 2-D backbone is tuned on single images."""
        source = self.data.require_source()
        if self.encoder.pooling:
            self._learn_attention(self.encoder)
            with self.timings.of("features"):
                source = single_images(source, FeatureCache(self.encoder))
        return replace(self.data, source=source, target=self._no_target)

    @property
    def _no_target(self) -> Inputs:
        return Inputs(self.study.evaluated.pixels.select([]), self.hardware.device)

    def _inputs(self, pixels: Pixels, features: FeatureCache | None = None) -> Inputs:
        samples, features = self.encoder.samples_of(pixels), features or self._features
        if features is None:
            return Inputs(samples, self.hardware.device)
        return EncodedInputs(samples, self.hardware.device, features.features(samples))

    def _training_inputs(self, pixels: Pixels) -> Inputs:
        """They are never scored, so the precision of training serves.

        That saves nothing where other seeds or a pooling need the same features in float32.
        """
        is_own = self.encoder.freeze == "after_tuning" and not self.study.has_bags
        is_rough = self._features and is_own and self.hardware.bf16
        return self._inputs(pixels, FeatureCache(self.encoder, bf16=True) if is_rough else None)

    def _training_data(self) -> TrainingData:
        study, source = self.study, None
        if splits := study.source:
            pixels, labels = splits.training_cases
            source = SourceData(
                Labelled(self._training_inputs(pixels), labels),
                own_samples=len(self.encoder.samples_of(splits.train.pixels)),
                validation=Labelled(
                    self._inputs(splits.validation.pixels), splits.validation.labels
                ),
                validation_units=splits.validation.cases.table["patient"].nunique(),
                sites=splits.sites,
            )
        target = self._no_target if study.target is None else self._inputs(study.target)
        data = TrainingData(study.labels, target, source, study.synthetic, study.labelling)
        if given := study.few_labels:
            patients = pd.factorize(given.cases.table["patient"])[0]
            few_labels = FewLabels(self._inputs(given.pixels), given.labels, patients)
            return replace(data, few_labels=few_labels)
        return data

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        sets = {
            "target": self.data.target,
            "evaluated": self.evaluated,
            "source_test": self.source_test,
        }
        digests = {name: inputs.pixels.fingerprint for name, inputs in sets.items() if inputs}
        if source := self.data.source:
            digests["train"] = source.train.fingerprint
            digests["validation"] = source.validation.fingerprint
            if source.sites is not None:
                digests["sites"] = hashlib.sha256(source.sites.tobytes()).hexdigest()
        if few_labels := self.data.few_labels:
            digests["labelled"] = few_labels.fingerprint
        return digests

    def _starting_point(self, recipe: Recipe) -> dict[str, str]:
        """A fingerprint of the user's own weights, which can change under the same name."""
        if self.original:
            card, network = self.original.model.card, self.original.model.network
            digest = hashlib.sha256(repr((card.classes, card.calibration, card.decision)).encode())
            for weight in network.parameters():
                digest.update(weight.detach().cpu().numpy().tobytes())
            return {"weights": digest.hexdigest()}
        if recipe.model.weights in ("pretrained", "random"):
            return {}
        if (place := Path(recipe.model.weights)).is_file():
            return {"weights": sha256_of(place)}
        files = (path for path in (holds_model(place) or place).iterdir() if path.is_file())
        return {"weights": short_digest(" ".join(map(sha256_of, sorted(files))))}

    def _begin(self, run: Run, identity: Identity) -> None:
        if started := Identity.of_run(run):  # Another command may have begun one meanwhile.
            started.completed().require_same(identity, run.folder)
        if not run.identity.exists():
            for stage in (BASELINE_STAGE, MODEL_STAGE):  # Nothing says whose checkpoints these are.
                shutil.rmtree(run.checkpoints / stage, ignore_errors=True)
            identity.write(run.identity)
        heading = f"# {SYNTHETIC}\n" if self.study.synthetic else ""
        write_text(run.recipe, heading + recipe_text(identity.recipe))
        write_csv(marked(self.study.case_flow, self.study.synthetic), run.cases)

    def _predictions(self, model: Model, cases: CaseSet, inputs: Inputs) -> pd.DataFrame:
        self._score_together(model, inputs)
        probabilities = model.probabilities(inputs)
        return prediction_table(cases.cases, model.card, probabilities, self.study.synthetic)

    def _score_together(self, model: Model, inputs: Inputs) -> None:
        """Under torchrun, each process scores a share of the images, with the main one's model."""
        hardware, processes = self.hardware, self.hardware.fabric.world_size
        missing = hardware.broadcast(model.unscored(inputs, np.arange(len(inputs))))
        if 1 < processes <= len(missing) and not isinstance(inputs, EncodedInputs):
            network = model.network.copy()
            hardware.share_weights(network)
            logits = hardware.in_shares(
                lambda own: sample_logits(network, inputs, own).cpu().numpy(), missing
            )
            model.remember(inputs, missing, logits)

    @cached_property
    def _site_images(self) -> SiteImages:
        return SiteImages(self.study, self.source_test, self.data.target)

    def _source_predictions(self, model: Model) -> pd.DataFrame | None:
        if not (self.study.source and self.source_test and "source" in model.card.sites):
            return None
        at_source = replace(model.at_site("source"), card=model.card.at_source_prevalence())
        return self._predictions(at_source, self.study.source.test, self.source_test)

    def _with_source_results(self, model: Model) -> Model:
        if (table := self._source_predictions(model)) is None:
            return model
        labels = model.card.labels
        truth, decided = (labels.encode(table[name]) for name in ("label", "prediction"))
        return model.with_source_results(
            truth, table[labels.probability_columns].to_numpy(), decided
        )


def _for_the_cases(encoder: Encoder, study: Study, recipe: Recipe) -> Encoder:
    """With the recipe's pooling, if the source has any bags."""
    if encoder.is_volumetric:
        if not study.has_bags or (recipe.data.bag_by and not recipe.preprocessing.sequences):
            raise InputError(
                f"{encoder.name} takes one volume for each case, and these are single images or "
                "bags of files. Choose a 2-D backbone."
            )
        return encoder
    if not study.has_bags or recipe.model.pooling == "logits":
        return encoder
    findings = sum(len(problem.labels.findings) for problem in study.labels.problems)
    channels = recipe.pipeline.channels
    return encoder.with_pooling(
        BagPooling(kind=recipe.model.pooling, channels=channels, findings=findings)
    )
