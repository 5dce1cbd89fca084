"""Methods that leave the baseline as it is, and translate the target's images for it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from medda.errors import InputError
from medda.methods.base import Method, Needs
from medda.models.encoder import Encoder
from medda.models.features import FeatureCache, digest_of
from medda.models.inference import batches, scoring
from medda.models.inputs import Bags, EncodedInputs, Inputs, PixelStore
from medda.models.model import Model
from medda.models.statistics import APPLIES, Statistics, read_statistics
from medda.models.translators import (
    BANDS,
    LEVELS,
    Translator,
    bands,
    create_translator,
    spectrum,
)
from medda.recipe.schema import Recipe
from medda.runs.card import Site, Translation, TranslatorKind
from medda.training.batches import Sampler, over_classes, source_sampler
from medda.training.data import Labelled, TrainingData
from medda.training.trainer import Trainer
from medda.training.validation import validate_finished

MEASURED_SAMPLES = 512
PATCH_SIDE = 32
MOST_GAIN = 4.0  # A band that one scanner hardly records is mostly noise.


class Translating(Method):
    """The translator joins the model at the target. Calibration and threshold stay the baseline's.

    Where one site has more disease, making the sites look alike would paint it in or out (Cohen
    et al., "Distribution Matching Losses Can Hallucinate Features in Medical Image Translation").
    So both are drawn evenly over their classes, the target by its predicted ones.
    """

    needs = Needs(baseline=True)
    serves_findings = True
    _kind: ClassVar[TranslatorKind]

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        baseline = trainer.require_baseline()
        trainer.require_like_prevalence()
        data = trainer.with_pseudo_labels(data)
        description = Translation(kind=self._kind, channels=trainer.recipe.pipeline.channels)
        to_source, to_target = (
            create_translator(description).to(trainer.hardware.device) for _ in range(2)
        )
        self.learn(to_source, to_target, trainer, _own_pixels(data))
        origin, network = baseline.model, baseline.model.network.copy()
        seen = replace(data, target=translated(data.target, to_source, origin.encoder))
        statistics: dict[Site, Statistics] = {"source": read_statistics(network)}
        statistics["target"] = trainer.measure_target(
            network, origin.card, seen, matched=trainer.matches_classes(data)
        )
        card = origin.card.model_copy(update={"method": self.settings.name})
        model = behind(to_source, self._kind, Model.of(card, network, statistics))
        if not trainer.log.history:  # Otherwise the training loop has judged it.
            trainer.require_sound(validate_finished(model, data, trainer.hardware))
        cases = data.require_source().validation.inputs.as_pixels()
        trainer.log.notes.append(changed_diagnoses(baseline.model, cases, to_target, to_source))
        return model

    def learn(
        self, to_source: Translator, to_target: Translator, trainer: Trainer, data: TrainingData
    ) -> None:
        """Fit both. Only `to_source` is kept; the other shows what translation does to a case."""
        raise NotImplementedError

    def complete(self, recipe: Recipe, source_samples: int) -> Recipe:
        if recipe.model.freeze == "after_tuning" and not recipe.model.head:
            recipe = recipe.changed("model", head="linear")  # No feature is aligned.
        return super().complete(recipe, source_samples)

    def check(self, recipe: Recipe, encoder: Encoder, processes: int = 1) -> None:
        super().check(recipe, encoder, processes)
        if len(set(recipe.pipeline.shape)) > 1:
            raise InputError(
                f"{self.settings.name} translates square images, and this model takes others. "
                "Set method.name to auto."
            )


class Matching(Translating):
    """Makes one aggregate of the sites' images agree.

    All of a site's images get the same correction, so what sets a patient apart stays.
    """

    def learn(
        self, to_source: Translator, to_target: Translator, trainer: Trainer, data: TrainingData
    ) -> None:
        source, classes = data.require_source(), data.pseudo_labels
        of_source = source_sampler(source, balance_classes=classes is not None)
        of_target = over_classes(np.zeros(len(data.target)) if classes is None else classes)
        rng = np.random.default_rng(trainer.recipe.seed)

        def mean(inputs: Inputs, sampler: Sampler) -> Tensor:
            parts = batches(inputs, sampler.draw(MEASURED_SAMPLES, rng))
            each = (to_source.one_by_one(inputs.take(part).cpu()) for part in parts)
            return torch.stack([self.measure(images) / len(images) for images in each]).mean(dim=0)

        ours, theirs = mean(source.train.inputs, of_source), mean(data.target, of_target)
        self.match(to_source, theirs, ours)
        self.match(to_target, ours, theirs)

    def measure(self, images: Tensor) -> Tensor:
        """The sum of their aggregates, with a row for each channel."""
        raise NotImplementedError

    def match(self, translator: Translator, given: Tensor, wanted: Tensor) -> None:
        raise NotImplementedError


class HistogramMatching(Matching):
    """Each shade goes to the one that has the same rank at the other site."""

    _kind = "tone_curves"

    def measure(self, images: Tensor) -> Tensor:
        levels = (images * (LEVELS - 1)).round().long().transpose(0, 1).flatten(1)
        return torch.stack([one.bincount(minlength=LEVELS) for one in levels]).double()

    def match(self, translator: Translator, given: Tensor, wanted: Tensor) -> None:
        ranks, wanted_ranks = (one.cumsum(dim=1) - one / 2 for one in (given, wanted))
        shades = np.linspace(0, 1, LEVELS)
        curves = [
            np.interp(rank, wanted_rank[occurs], shades[occurs.numpy()])
            for rank, wanted_rank, occurs in zip(ranks, wanted_ranks, wanted > 0, strict=True)
        ]
        translator.get_buffer("curves").copy_(torch.tensor(np.array(curves)).float())


class FourierMatching(Matching):
    """Each band of frequencies gets the other site's mean amplitude.

    After Yang and Soatto, "FDA: Fourier Domain Adaptation for Semantic Segmentation".
    """

    _kind = "band_gains"

    def measure(self, images: Tensor) -> Tensor:
        amplitudes = spectrum(images).abs().sum(dim=0).flatten(1)
        return torch.zeros(len(amplitudes), BANDS).index_add(1, bands(images).flatten(), amplitudes)

    def match(self, translator: Translator, given: Tensor, wanted: Tensor) -> None:
        gains = (wanted + 1e-6) / (given + 1e-6)
        translator.get_buffer("gains").copy_(gains.clamp(1 / MOST_GAIN, MOST_GAIN))


def changed_diagnoses(
    baseline: Model, cases: Inputs, to_target: Translator, to_source: Translator
) -> str:
    """For the report: how often translation changes what the baseline decides for source cases."""

    def decisions(*translators: Translator) -> np.ndarray:
        logits = _passed(nn.Sequential(*translators, baseline.network), cases)
        decided = baseline.decide(baseline.card.probabilities(cases.pool(logits)))
        return decided.reshape(len(decided), -1)

    before = decisions()
    there, back = (
        int((decisions(*way) != before).any(axis=1).sum())
        for way in ([to_target], [to_target, to_source])
    )
    return (
        f"Translating the source's {len(before):,} validation cases into the target's look changed "
        f"the source model's diagnosis of {there:,} ({there / len(before):.1%}). Translated back, "
        f"as the target's images are, {back:,} ({back / len(before):.1%}) had another diagnosis "
        "than at first."
    )


def _own_pixels(data: TrainingData) -> TrainingData:
    """Target cases that were given up for training lose their labels, and so are not drawn."""
    source = data.require_source()
    inputs, labels = source.train.inputs, source.train.labels.copy()
    labels[inputs.pixels.case_of[source.own_samples :]] = -1
    own = replace(source, train=Labelled(inputs.as_pixels(), labels))
    return replace(data, source=own, target=data.target.as_pixels())


class TranslatedImages:
    def __init__(self, images: PixelStore, translator: Translator) -> None:
        self._images, self._translator, self.case_of = images, translator, images.case_of
        digest = digest_of(translator)
        self.keys = [key + digest for key in images.keys]
        self.fingerprint = images.fingerprint + digest

    def __len__(self) -> int:
        return len(self._images)

    def take(self, samples: np.ndarray, /) -> np.ndarray:
        given = Inputs(self._images, self._translator.applies.device).take(samples)
        with scoring():
            return 255 * self._translator(given).cpu().numpy()


def translated(inputs: Inputs, translator: Translator, encoder: Encoder) -> Inputs:
    """For a network without the translator. A frozen backbone then sees each image only once."""
    given = inputs.pixels
    images = given.images if isinstance(given, Bags) else given
    pixels = encoder.samples_of(TranslatedImages(images, translator))
    if isinstance(inputs, EncodedInputs):
        return EncodedInputs(pixels, inputs.device, FeatureCache(encoder).features(pixels))
    return Inputs(pixels, inputs.device)


def behind(translator: Translator, kind: TranslatorKind, model: Model) -> Model:
    """For a model that was fitted to the `translated` target."""
    description = Translation(kind=kind, channels=translator.channels)
    network = model.network.copy()
    network.translator = translator.requires_grad_(False)
    statistics = {
        site: own | {APPLIES: translator.applies.new_tensor(site == "target")}
        for site, own in model.statistics.items()
    }
    return Model.of(model.card.with_architecture(translator=description), network, statistics)


def random_patches(cases: Tensor, channels: int) -> Tensor:
    """One of each case, from any of the images that it has along the channels."""
    side, bags = min(PATCH_SIDE, cases.shape[-1]), cases.unflatten(1, (-1, channels))
    corners = torch.randint(cases.shape[-1] - side + 1, (len(cases), 2)).tolist()
    places = zip(bags, torch.randint(bags.shape[1], (len(bags),)).tolist(), corners, strict=True)
    return torch.stack([bag[one, :, y : y + side, x : x + side] for bag, one, (y, x) in places])


def _passed(layers: nn.Module, images: Inputs) -> Tensor:
    with scoring():
        parts = batches(images, np.arange(len(images)))
        return torch.cat([layers.eval()(images.take(part)) for part in parts])
