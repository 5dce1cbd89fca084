"""`shift`: is this site different, how, and what does a model make of it? No label is used."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from medda.drift.comparison import Comparison, Sample, compare, independent_units, pool
from medda.drift.differences import as_shown
from medda.drift.distance import LEAST_PATIENTS
from medda.drift.embedding import embed
from medda.drift.predictions import Outlook, observe
from medda.drift.summary import Shift, SiteSize
from medda.errors import InputError
from medda.files import new_folder, write_json, write_text
from medda.progress import track
from medda.reporting.shift_page import shift_page
from medda.tables.columns import parse_columns
from medda.workflows.shift_sites import Selection, Site, read_samples, select_sites
from medda.workflows.train import NamedColumns

if TYPE_CHECKING:
    from medda.models.model import Model

FEW_PATIENTS = 30


def shift(
    source: str | Path,
    *others: str | Path,
    out: str | Path,
    model: str | Path | None = None,
    sites: Sequence[str] = (),
    sample: int = 2000,
    seed: int = 0,
    columns: NamedColumns = None,
    device: str = "auto",
) -> Shift:
    """Compare the source with the first of `others`, and write shift.html and shift.json.

    `sites` picks values of the site column instead: source, target, then any more. More than two
    sites also give a matrix. Of each site, `sample` images at most are drawn at random. `device` is
    where `model` computes.
    """
    if sample < LEAST_PATIENTS or not 0 <= seed < 2**32:
        raise InputError(f"--sample must be at least {LEAST_PATIENTS}, and --seed 0 to 2³² − 1.")
    paths = [Path(path) for path in (source, *others)]
    with new_folder(Path(out)) as folder:
        selection = select_sites(paths, sites, sample, seed, parse_columns(columns))
        classifier = None if model is None else _load(model, device)
        selection, samples = read_samples(selection)
        result = _compare(selection, samples, classifier, seed)
        page = _page(result, samples[selection.source], samples[selection.target], seed)
        write_json(folder / "shift.json", result.as_dict())
        write_text(folder / "shift.html", page)
    return result


def _compare(
    selection: Selection, samples: dict[Site, Sample], model: "Model | None", seed: int
) -> Shift:
    pair, matrix = (selection.source, selection.target), selection.matrix
    wanted = list(dict.fromkeys([pair, *combinations(matrix, 2)]))
    compared = {
        (first, second): compare(samples[first], samples[second], seed)
        for first, second in track(wanted, "Comparing sites", total=len(wanted))
    }
    sizes = {site: _size(site, samples[site]) for site in samples}
    return Shift(
        sizes[selection.source],
        sizes[selection.target],
        compared[pair],
        [sizes[site] for site in matrix],
        {(a, b): compared[matrix[a], matrix[b]] for a, b in combinations(range(len(matrix)), 2)},
        _outlook(model, selection.target, seed) if model else None,
        [*selection.notes, *_caveats([sizes[site] for site in pair], compared[pair])],
    )


def _load(path: str | Path, device: str) -> "Model":
    from medda.devices import choose_device
    from medda.models.model import load_model

    return load_model(path, device=choose_device(device))


def _outlook(model: "Model", target: Site, seed: int) -> Outlook:
    from medda.data.cache import stream_pixels

    chunks = stream_pixels(target.cases.refs, model.card.preprocessing)
    digests, scored = zip(*((one.digests, model.probabilities(one)) for one in chunks), strict=True)
    order = np.argsort(np.concatenate(digests), kind="stable")  # So that no path matters.
    patients = target.cases.table["patient"].to_numpy()[order]
    units = independent_units(patients, np.concatenate(digests)[order])
    return observe(model.card, model.decide(np.concatenate(scored)[order]), units, seed)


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
    if any(one.name == "size" and one.differs for one in comparison.differences):
        yield "Noise and sharpness are measured per pixel, so they change with the image's size."


def _page(result: Shift, source: Sample, target: Sample, seed: int) -> str:
    features, is_target = pool(source, target)
    rows, points = embed(features, is_target, seed=seed)
    return shift_page(
        result.as_dict(),
        measures=(as_shown(source.measures), as_shown(target.measures)),
        points=(points[~is_target[rows]], points[is_target[rows]]),
    )
