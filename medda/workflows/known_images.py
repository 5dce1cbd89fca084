"""Giving a finished model its aggregates of each site's images."""

from collections.abc import Callable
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

    def __init__(
        self, study: Study, source_test: Inputs | None, target: Inputs, evaluated: Inputs
    ) -> None:
        is_same = target.pixels.fingerprint == evaluated.pixels.fingerprint  # So already scored.
        self._study = study
        self._scored = {"source": source_test, "target": evaluated if is_same else target}
        self._measured = WeakKeyDictionary[nn.Module, dict[Site, Appearance | None]]()

    def introduce(self, model: Model, logits_of: Callable[[Model, Inputs], np.ndarray]) -> Model:
        """Without the source's images, what the model knew of them stays."""
        card = model.card

        def known_at(site: Site, headers: Kinds, most_kinds: int) -> KnownImages:
            at_site, scored = model.at_site(site), self._scored[site]
            flow = self._cases(site, "test" if site == "source" else "adaptation")
            return KnownImages(
                appearance=self._appearance(at_site, most_kinds),
                headers=headers,
                logit_percentiles=_percentiles(logits_of(at_site, scored)) if scored else (),
                units=flow["patient"].nunique(),
            )

        stated = {**implied_by(card.preprocessing.modality), **self._source_kinds}
        source = card.known.get("source", KnownImages(headers=stated))
        if self._study.source and "source" in card.sites:
            source = known_at("source", stated, MOST_KINDS)
        known = {"source": source}
        if "target" in card.sites:
            headers = {
                aspect: sorted({*kinds, *self._target_kinds.get(aspect, ())})
                for aspect, kinds in {**self._target_kinds, **source.headers}.items()
            }
            most_kinds = len(source.appearance.centres) if source.appearance else 1
            target = known_at("target", headers, most_kinds)
            appearance = target.appearance or source.appearance
            known["target"] = target.model_copy(update={"appearance": appearance})
        kept = {site: known[site] for site in card.sites}
        return replace(model, card=card.model_copy(update={"known": kept}))

    def _appearance(self, model: Model, most_kinds: int) -> Appearance | None:
        """Models on one frozen backbone share the measurement."""
        encoder, study = model.network.encoder, self._study
        measured = self._measured.setdefault(encoder, {})
        if model.site not in measured:
            if model.site == "source" and study.source:
                pixels, labels = study.source.train.pixels, study.source.train.labels
            else:
                assert study.target is not None
                pixels, labels = study.target, np.zeros(study.target.case_count)
            samples = _even_sample(labels[pixels.case_of])
            images = Inputs(pixels, next(encoder.parameters()).device).take(samples)
            is_enough = len(set(pixels.case_of[samples])) >= FEWEST_OF_A_KIND
            measured[model.site] = (
                measure_appearance(encoder, images, most_kinds) if is_enough else None
            )
        return measured[model.site]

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


def _percentiles(logits: np.ndarray) -> list[list[float]]:
    """Logits, unlike probabilities, still hold after the model is calibrated anew."""
    centred = logits - logits.mean(axis=1, keepdims=True)
    in_order = centred[np.lexsort([centred.max(axis=1), centred.argmax(axis=1)])]
    middles = (np.arange(PERCENTILES) + 0.5) / PERCENTILES * len(logits)
    return in_order[middles.astype(int)].round(4).tolist()
