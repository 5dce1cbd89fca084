"""Giving a finished model its aggregates of each site's images."""

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from torch import nn

from medda.data.study import Study
from medda.imaging.dicom_kinds import KEYWORDS, Kinds, implied_by, kinds_among
from medda.imaging.dicom_tags import read_tags
from medda.imaging.discovery import ref_for
from medda.models.appearance import FEWEST_OF_A_KIND, MOST_KINDS, SAMPLES, measure_appearance
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.statistics import spread_sample
from medda.runs.card import Site
from medda.runs.known import Appearance, KnownImages

MOST_HEADERS = 500
PERCENTILES = 100
RAREST_AT_SOURCE = 0.02
"""A kind that fewer headers state is taken for a mistake in them."""
RAREST_AT_TARGET = 0.5
"""A target may be a raw export, with knees among the chests."""


class SiteImages:
    """A study's images, as any number of its models come to know them."""

    def __init__(self, study: Study, source_test: Inputs | None, target: Inputs) -> None:
        self._study = study
        self._scored = {"source": source_test, "target": target}
        self._measured = WeakKeyDictionary[nn.Module, dict[Site, Appearance]]()

    def introduce(self, model: Model) -> Model:
        """Without the source's images, what the model knew of them stays."""
        card = model.card

        def known_at(site: Site, headers: Kinds, appearance: Appearance | None) -> KnownImages:
            scored = self._scored[site]
            cases = self._cases(site, "test" if site == "source" else "adaptation")
            percentiles = []
            if scored:
                logits, labels = model.at_site(site).logits(scored), card.labels
                each = [_percentiles(problem.logits_of(logits)) for problem in labels.problems]
                percentiles = labels.joined_logits(each).round(4).tolist()
            return KnownImages(
                appearance=appearance,
                headers=headers,
                logit_percentiles=percentiles,
                units=cases["patient"].nunique(),
            )

        stated = {**implied_by(card.preprocessing.modality), **self._source_kinds}
        source = card.known.get("source", KnownImages(headers=stated))
        if self._study.source and "source" in card.sites:
            appearance = self._appearance(model.at_site("source"), "source", MOST_KINDS)
            source = known_at("source", stated, appearance)
        known = {"source": source}
        if "target" in card.sites:
            headers = {
                aspect: sorted({*kinds, *self._target_kinds.get(aspect, ())})
                for aspect, kinds in {**self._target_kinds, **source.headers}.items()
            }
            appearance = self._at_target(model.at_site("target"), source.appearance)
            known["target"] = known_at("target", headers, appearance)
        kept = {site: known[site] for site in card.sites}
        return replace(model, card=card.model_copy(update={"known": kept}))

    def _at_target(self, model: Model, inherited: Appearance | None) -> Appearance | None:
        """Both sites' images. The target may have no more kinds of image than the source."""
        of_source = self._appearance(model, "source", MOST_KINDS) or inherited
        own = self._appearance(model, "target", len(of_source.kinds) if of_source else 1)
        return own.joined(of_source) if own else of_source

    def _appearance(self, model: Model, site: Site, most_kinds: int) -> Appearance | None:
        """Models and sites on one frozen backbone share the measurement."""
        encoder, modality = model.network.encoder, model.card.preprocessing.modality
        first = model.network.translator or encoder
        study, measured = self._study, self._measured.setdefault(first, {})
        # An ONNX graph shows no layers, and a 3-D network none for a single image.
        if not list(encoder.parameters()) or model.encoder.is_volumetric:
            return None
        if site == "source" and study.source:
            train = study.source.train
            pixels, labels = train.pixels, study.labels.combinations(train.labels)
        elif site == "target" and study.target:
            pixels, labels = study.target, np.zeros(study.target.case_count, np.int64)
        else:
            return None
        samples = _even_sample(labels[pixels.case_of])
        if site not in measured and len(set(pixels.case_of[samples])) >= FEWEST_OF_A_KIND:
            images = Inputs(pixels, next(encoder.parameters()).device).take(samples)
            images = model.network.translate(images)
            measured[site] = measure_appearance(encoder, images, most_kinds, modality)
        return measured.get(site)

    @cached_property
    def _source_kinds(self) -> Kinds:
        return _kinds(self._cases("source", "train"), RAREST_AT_SOURCE)

    @cached_property
    def _target_kinds(self) -> Kinds:
        return _kinds(self._cases("target", "adaptation"), RAREST_AT_TARGET)

    def _cases(self, site: Site, split: str) -> pd.DataFrame:
        flow = self._study.case_flow
        return flow[(flow["domain"] == site) & (flow["split"] == split)]


def _kinds(cases: pd.DataFrame, rarest: float) -> Kinds:
    paths = cases["path"].iloc[spread_sample(len(cases), MOST_HEADERS)]
    return kinds_among([read_tags(ref_for(path), KEYWORDS) for path in paths], rarest)


def _even_sample(labels: np.ndarray) -> np.ndarray:
    """The classes take turns, so that a rare disease does not look foreign."""
    shuffled = spread_sample(len(labels), len(labels))
    turn = pd.Series(shuffled).groupby(labels[shuffled]).cumcount()
    return shuffled[np.argsort(turn.to_numpy(), kind="stable")[:SAMPLES]]


def _percentiles(logits: np.ndarray) -> np.ndarray:
    """Logits, unlike probabilities, still hold after the model is calibrated anew."""
    centred = logits - logits.mean(axis=1, keepdims=True)
    in_order = centred[np.lexsort([centred.max(axis=1), centred.argmax(axis=1)])]
    middles = (np.arange(PERCENTILES) + 0.5) / PERCENTILES * len(logits)
    return in_order[middles.astype(int)]
