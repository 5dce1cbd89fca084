"""Which sites `shift` compares, and reading a sample of each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from medda.cores import in_threads
from medda.data.cases import Cases
from medda.data.sources import read_cases
from medda.drift.distance import LEAST_PATIENTS
from medda.errors import InputError, some_of, unknown_name
from medda.imaging.dicom_tags import read_tags
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef, file_bytes
from medda.imaging.scan import UnreadableImageError
from medda.names import fold
from medda.progress import track
from medda.tables.columns import Columns
from medda.tables.units import connect, link_equal
from medda.workflows.shift.acquisition import KEYWORDS, tag_table
from medda.workflows.shift.appearance import (
    MEASURED_TOGETHER,
    Appearance,
    Glance,
    glance_at,
    measure,
    per_patient,
    stack,
)

MOST_SITES = 12


@dataclass(frozen=True, eq=False)
class Site:
    name: str
    cases: Cases
    """Those that are measured."""
    found: int
    """How many there were before sampling."""


@dataclass(frozen=True)
class Selection:
    source: Site
    target: Site
    matrix: list[Site]
    """Empty unless there are more than two sites."""
    notes: list[str]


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


def select_sites(
    paths: Sequence[Path], wanted: Sequence[str], most: int, seed: int, columns: Columns
) -> Selection:
    """Source and target are the first two wanted sites, or paths, or one path's two largest."""
    if wanted:
        paths = list(dict.fromkeys(paths))
    sets = [read_cases(path, columns=columns) for path in paths]
    wholes = [_sampled(*pair, most, seed) for pair in zip(_names(paths, sets), sets, strict=True)]
    parts = _split_by_site(wholes, sets, most, seed)
    notes = []
    if wanted:
        leading = parts = _named(parts, wanted)
    elif len(paths) > 1:
        leading = wholes
    elif len(parts) > 1:
        leading = parts = sorted(parts, key=lambda site: (-site.found, site.name))
        notes.append("The largest site is the source and the next the target; --site picks others.")
    else:
        raise InputError(
            f"{paths[0]} holds one site, and two are needed. "
            "Give a TARGET too, or a manifest with a site column."
        )
    return Selection(leading[0], leading[1], parts if len(parts) > 2 else [], notes)


def read_samples(selection: Selection) -> tuple[Selection, dict[Site, Sample]]:
    """Measure the sites, and take those out of the matrix that cannot be in it."""
    notes, pair = list(selection.notes), (selection.source, selection.target)
    matrix = selection.matrix[:MOST_SITES]
    if beyond := [site.name for site in selection.matrix[MOST_SITES:]]:
        notes.append(f"The matrix holds {MOST_SITES} sites and leaves out {some_of(beyond)}.")
    measured = measure_all([ref for site in (*pair, *matrix) for ref in site.cases.refs])
    samples = {
        site: Sample.of([measured[ref] for ref in site.cases.refs], site.cases.table["patient"])
        for site in (*pair, *matrix)
    }
    counts = {site: len(np.unique(sample.units)) for site, sample in samples.items()}
    for site in pair:
        if counts[site] < LEAST_PATIENTS:
            raise InputError(
                f"'{site.name}' has {counts[site]} distinct {site.cases.unit}(s), and a comparison "
                f"needs at least {LEAST_PATIENTS} at each site. Give more images."
            )
    if small := [site.name for site in matrix if counts[site] < LEAST_PATIENTS]:
        notes.append(f"Under {LEAST_PATIENTS} patients, so not in the matrix: {some_of(small)}.")
    matrix = [site for site in matrix if site.name not in small]
    return Selection(*pair, matrix if len(matrix) > 2 else [], notes), samples


def measure_all(refs: Sequence[ImageRef]) -> dict[ImageRef, Measured]:
    """Decode each case once and keep only its numbers."""
    distinct = list(dict.fromkeys(refs))
    digests, tags, unreadable = [], [], []

    def glances() -> Iterator[Glance]:
        results = in_threads(_read, distinct, file_bytes, ahead=2 * MEASURED_TOGETHER)
        for result in track(results, "Measuring images", total=len(distinct)):
            if isinstance(result, str):
                unreadable.append(result)
            else:
                glance, own_tags = result
                digests.append(glance.digest)
                tags.append(own_tags)
                yield glance

    appearances = list(measure(glances()))
    if unreadable:
        listed = some_of(unreadable, separator="\n  ")
        raise InputError(f"Repair or remove these images, which cannot be read:\n  {listed}")
    return dict(zip(distinct, map(Measured, digests, appearances, tags), strict=True))


def independent_units(patients: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Number the cases so that those of one patient, and copies of one image, share a number."""
    return connect(len(patients), [link_equal(pd.DataFrame(key)) for key in (patients, digests)])


def _read(ref: ImageRef) -> tuple[Glance, Mapping[str, str]] | str:
    try:
        return glance_at(read_scan(ref).pixels), read_tags(ref, KEYWORDS)
    except UnreadableImageError as error:
        return f"{ref.name}: {error.reason}"


def _sampled(name: str, cases: Cases, most: int, seed: int) -> Site:
    chosen = np.sort(np.random.default_rng(seed).permutation(len(cases))[:most])
    return Site(name, cases.select(chosen), len(cases))


def _split_by_site(wholes: list[Site], sets: list[Cases], most: int, seed: int) -> list[Site]:
    """A path that holds one site stays the very same `Site`, so it is compared only once."""
    found: list[tuple[str, Site | Cases]] = []
    for whole, cases in zip(wholes, sets, strict=True):
        rows = cases.table.groupby("site").indices
        if len(rows) == 1:
            found.append((whole.name, whole))
        else:
            found += [(name or "no site given", cases.select(rows[name])) for name in sorted(rows)]
    return [
        part if isinstance(part, Site) else _sampled(name, part, most, seed)
        for name, (_, part) in zip(_distinct([name for name, _ in found]), found, strict=True)
    ]


def _named(sites: list[Site], wanted: Sequence[str]) -> list[Site]:
    by_name = {fold(site.name): site for site in reversed(sites)}
    for name in wanted:
        if fold(name) not in by_name:
            raise InputError(unknown_name("site", name, (site.name for site in sites)))
    chosen = list(dict.fromkeys(by_name[fold(name)] for name in wanted))
    if len(chosen) < 2:
        raise InputError("Name two different sites or more: --site SOURCE --site TARGET.")
    return chosen


def _names(paths: Sequence[Path], sets: list[Cases]) -> list[str]:
    """Each path's one site, or else, where that does not tell it from the others, its own name."""
    stated = [cases.table["site"].unique() for cases in sets]
    only = [sites[0] if len(sites) == 1 else "" for sites in stated]
    return _distinct(
        [
            site if site and only.count(site) == 1 else path.resolve().name
            for site, path in zip(only, paths, strict=True)
        ]
    )


def _distinct(names: list[str]) -> list[str]:
    totals = Counter(names)
    return [
        name if totals[name] == 1 else f"{name} ({names[: index + 1].count(name)})"
        for index, name in enumerate(names)
    ]
