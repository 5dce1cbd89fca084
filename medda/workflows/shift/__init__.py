"""`shift`: is this site different, how, and what does a model make of it? No label is used."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from medda.data.bags import bagged_for
from medda.data.pixels import stream_pixels
from medda.drift.distance import LEAST_PATIENTS, mmd_test, separability
from medda.drift.embedding import embed
from medda.drift.predictions import Outlook, observe
from medda.errors import InputError
from medda.files import new_folder
from medda.metrics.estimate import ALPHA, Estimate
from medda.names import NamedColumns
from medda.progress import track
from medda.reporting.document import Document
from medda.reporting.formats import DEFAULT_FORMATS, check_formats, write_document
from medda.runs.versioned import FORMAT_VERSION
from medda.tables.columns import parse_columns
from medda.workflows.objects import takes_objects
from medda.workflows.scoring import SavedModel
from medda.workflows.shift.acquisition import TagDifference, compare_tags
from medda.workflows.shift.appearance import Difference, as_shown, joint_features, rank_differences
from medda.workflows.shift.page import Spread, shift_report
from medda.workflows.shift.sites import (
    Sample,
    Selection,
    Site,
    independent_units,
    read_samples,
    select_sites,
)

FEW_PATIENTS = 30
DEGREES = ((0.9, "very different from"), (0.7, "clearly different from"))


@takes_objects(images=["source", "others"])
def shift(
    source: str | Path,
    *others: str | Path,
    out: str | Path,
    formats: str | Sequence[str] = DEFAULT_FORMATS,
    model: str | Path | None = None,
    sites: Sequence[str] = (),
    sample: int = 2000,
    seed: int = 0,
    columns: NamedColumns = None,
    device: str = "auto",
) -> "Shift":
    """Compare the source with the first of `others`, and write the report in `formats`.

    `sites` picks values of the site column instead: source, target, then any more. More than two
    sites also give a matrix. Of each site, `sample` images at most are drawn at random. `device` is
    where `model` computes.
    """
    if sample < LEAST_PATIENTS or not 0 <= seed < 2**32:
        raise InputError(f"--sample must be at least {LEAST_PATIENTS}, and --seed 0 to 2³² − 1.")
    paths, formats = [Path(path) for path in (source, *others)], check_formats(formats)
    with new_folder(Path(out)) as folder:
        selection = select_sites(paths, sites, sample, seed, parse_columns(columns))
        classifier = None if model is None else _open(model, device)
        result = _analyse(*read_samples(selection), classifier, seed)
        write_document(result.report, folder, formats)
    return result


@dataclass(frozen=True)
class SiteSize:
    name: str
    images: int
    measured: int
    units: int
    """Independent patients, lesions or images among the measured."""
    unit: str


@dataclass(frozen=True)
class Comparison:
    """Two sites' images, set against each other."""

    site_auc: Estimate
    a_distance: float
    mmd: float
    p_value: float
    differences: list[Difference]
    tags: list[TagDifference]
    shared_images: int
    """How many distinct images occur at both sites."""

    @property
    def differs(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def differing(self) -> list[str]:
        """The measures that differ, the likeliest cause first."""
        return [one.name for one in self.differences if one.differs]

    def headline(self) -> dict[str, Any]:
        return {
            "site_auc": self.site_auc.value,
            "site_auc_low": self.site_auc.low,
            "site_auc_high": self.site_auc.high,
            "a_distance": self.a_distance,
            "mmd": self.mmd,
            "p_value": self.p_value,
            "differs": self.differs,
        }


@dataclass(frozen=True)
class Shift:
    """Whether the target differs from the source, and how."""

    source: SiteSize
    target: SiteSize
    comparison: Comparison
    sites: list[SiteSize]
    """Those of the matrix; none unless there are more than two."""
    pairs: dict[tuple[int, int], Comparison]
    """By position in `sites`, the lower first."""
    outlook: Outlook | None
    notes: list[str]
    spreads: list[Spread] = field(repr=False, compare=False)
    """What the figures show of the source, then of the target."""

    @cached_property
    def report(self) -> Document:
        return shift_report(self)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    @property
    def site_auc(self) -> float | None:
        return self.comparison.site_auc.value

    @property
    def p_value(self) -> float:
        return self.comparison.p_value

    @property
    def verdict(self) -> str:
        found, source, target = self.comparison, self.source.name, self.target.name
        if not found.differs:
            return f"The test finds no difference in appearance between {source} and {target}."
        degree = next(
            (words for least, words in DEGREES if (self.site_auc or 0) >= least),
            "slightly different from",
        )
        leading = found.differences[0]
        how = leading.sentence if leading.differs else "No single measure accounts for it."
        return f"The target, {target}, looks {degree} the source, {source}. {how}"

    def as_dict(self) -> dict[str, Any]:
        """The content of shift.json."""
        pairs = [
            {"source": self.sites[first].name, "target": self.sites[second].name}
            | found.headline()
            | {"differences": found.differing}
            for (first, second), found in self.pairs.items()
        ]
        return {
            "format_version": FORMAT_VERSION,
            **self.comparison.headline(),
            "verdict": self.verdict,
            "source": asdict(self.source),
            "target": asdict(self.target),
            "differences": [asdict(one) for one in self.comparison.differences],
            "tags": [asdict(one) for one in self.comparison.tags],
            "model": self.outlook and self.outlook.as_dict(),
            "sites": [asdict(site) for site in self.sites],
            "pairs": pairs,
            "notes": self.notes,
        }


def _analyse(
    selection: Selection, samples: dict[Site, Sample], model: SavedModel | None, seed: int
) -> Shift:
    source, target, matrix = selection.source, selection.target, selection.matrix
    wanted = list(dict.fromkeys([(source, target), *combinations(matrix, 2)]))
    compared = {
        (first, second): _compare(samples[first], samples[second], seed)
        for first, second in track(wanted, "Comparing sites", total=len(wanted))
    }
    comparison = compared[source, target]
    sizes = {site: _size(site, samples[site]) for site in samples}
    return Shift(
        source=sizes[source],
        target=sizes[target],
        comparison=comparison,
        sites=[sizes[site] for site in matrix],
        pairs={
            (a, b): compared[matrix[a], matrix[b]] for a, b in combinations(range(len(matrix)), 2)
        },
        outlook=_outlook(model, target, seed) if model else None,
        notes=[*selection.notes, *_caveats([sizes[source], sizes[target]], comparison)],
        spreads=_spreads(samples[source], samples[target], seed),
    )


def _compare(source: Sample, target: Sample, seed: int) -> Comparison:
    features, is_target = joint_features(source.appearance, target.appearance)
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


def _open(path: str | Path, device: str) -> SavedModel:
    model = SavedModel.open(path, device=device)
    model.card.labels.require_exclusive("`medda shift --model`", "Leave the model out.")
    return model


def _outlook(model: SavedModel, target: Site, seed: int) -> Outlook:
    cases = bagged_for(model.card, target.cases, needs_labels=False)
    chunks = model.probabilities.each(stream_pixels(cases.refs, model.card.preprocessing))
    digests, scored = zip(*((one.digests, rows) for one, rows in chunks), strict=True)
    order = np.argsort(np.concatenate(digests), kind="stable")  # So that no path matters.
    patients = cases.table["patient"].to_numpy()[order]
    units = independent_units(patients, np.concatenate(digests)[order])
    return observe(model.card, model.card.decide(np.concatenate(scored)[order]), units, seed)


def _spreads(source: Sample, target: Sample, seed: int) -> list[Spread]:
    features, is_target = joint_features(source.appearance, target.appearance)
    rows, points = embed(features, is_target, seed=seed)
    return [
        Spread(as_shown(source.measures), points[~is_target[rows]]),
        Spread(as_shown(target.measures), points[is_target[rows]]),
    ]


def _size(site: Site, sample: Sample) -> SiteSize:
    units = len(np.unique(sample.units))
    return SiteSize(site.name, site.found, len(site.cases), units, site.cases.unit)


def _caveats(sizes: list[SiteSize], comparison: Comparison) -> Iterator[str]:
    for size in sizes:
        if size.measured < size.images:
            yield (
                f"{size.measured:,} of the {size.images:,} images of {size.name} were drawn at "
                "random and measured; --sample sets how many."
            )
        if size.unit == "image":
            yield (
                f"No patients are known for {size.name}, so each image counts as one. If patients "
                "have several images, the evidence is weaker than it looks."
            )
    if min(size.units for size in sizes) < FEW_PATIENTS:
        yield f"With under {FEW_PATIENTS} patients, only a large difference can be found."
    if comparison.shared_images:
        yield f"{comparison.shared_images:,} image(s) occur at both sites, which hides differences."
    if "size" in comparison.differing:
        yield "Noise and sharpness are measured per pixel, so they change with the image's size."
