"""Two sites' measured images, set against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from medda.drift.acquisition import TagDifference, compare_tags, tag_table
from medda.drift.appearance import Appearance, joint_features, stack
from medda.drift.differences import Difference, per_patient, rank_differences
from medda.drift.distance import mmd_test, separability
from medda.metrics.estimate import ALPHA, Estimate


class Measured(NamedTuple):
    """All that is kept of one case."""

    digest: str
    appearance: Appearance
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Sample:
    """One site's cases, in the order of their content, so that no path or label matters."""

    digests: np.ndarray
    patients: np.ndarray
    appearance: Appearance
    tags: pd.DataFrame

    @classmethod
    def of(cls, cases: Sequence[Measured], patients: Sequence[str]) -> Self:
        order = np.argsort([case.digest for case in cases], kind="stable")
        digests, appearances, tags = zip(*(cases[index] for index in order), strict=True)
        in_order = np.asarray(patients)[order]
        return cls(np.array(digests), in_order, stack(list(appearances)), tag_table(tags))

    @property
    def units(self) -> np.ndarray:
        return independent_units(self.patients, self.digests)

    @property
    def measures(self) -> pd.DataFrame:
        return per_patient(self.appearance, self.units)

    @property
    def tags_per_patient(self) -> pd.DataFrame:
        return self.tags[~pd.Series(self.units).duplicated()]


@dataclass(frozen=True)
class Comparison:
    site_auc: Estimate
    a_distance: float
    mmd: float
    p_value: float
    differences: list[Difference]
    tags: list[TagDifference]
    shared_images: int
    """How many distinct images occur, pixel for pixel, at both sites."""

    @property
    def differs(self) -> bool:
        return self.p_value <= ALPHA


def independent_units(patients: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Number the cases so that those of one patient, and copies of one image, share a number."""
    patient_of, image_of = pd.factorize(patients)[0], pd.factorize(digests)[0]
    count = len(patients)
    links = coo_array((np.ones(count), (patient_of, count + image_of)), shape=(2 * count,) * 2)
    return connected_components(links, directed=False)[1][patient_of]


def pool(source: Sample, target: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Both sites' features, and which rows are the target's."""
    features = joint_features(source.appearance, target.appearance)
    return features, np.arange(len(features)) >= len(source.digests)


def compare(source: Sample, target: Sample, seed: int) -> Comparison:
    features, is_target = pool(source, target)
    across_sites = independent_units(
        np.concatenate([source.patients, target.patients]),
        np.concatenate([source.digests, target.digests]),
    )
    classifier = separability(features, is_target, across_sites, seed)
    test = mmd_test(features, is_target, np.concatenate([source.units, target.units]), seed)
    return Comparison(
        classifier.auc,
        classifier.a_distance,
        test.mmd,
        test.p_value,
        rank_differences(source.measures, target.measures),
        compare_tags(source.tags_per_patient, target.tags_per_patient),
        len(np.intersect1d(source.digests, target.digests)),
    )
