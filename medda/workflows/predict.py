"""`medda predict`: a model's probabilities and decisions for any images."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from medda.data.cache import stream_pixels
from medda.data.cases import Cases
from medda.data.classes import respell_labels
from medda.data.sources import read_cases
from medda.errors import InputError
from medda.files import require_unused
from medda.models.model import Model, load_model
from medda.tables import write_csv
from medda.workflows.running.predictions import is_synthetic, prediction_table

log = logging.getLogger(__name__)


def predict(
    model: str | Path,
    images: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    site: str | None = None,
    dicom_sr: str | Path | None = None,
) -> pd.DataFrame:
    """Score files, folders or manifests. The images stream through; none is cached.

    `site` picks the normalisation statistics, `source` or `target`; by default the adapted site's.
    """
    if out is not None and Path(out).exists():
        raise InputError(f"{out} already exists and is never overwritten. Choose another --out.")
    places = [images] if isinstance(images, str | Path) else images
    if not places:
        raise InputError("No images are given. Name files, folders or manifests.")
    cases = Cases.concatenate([read_cases(place) for place in places])
    if dicom_sr is not None:
        _check_structured_reports(cases, Path(dicom_sr))
    loaded = open_model(model, site)
    card = loaded.card
    probabilities = stream_probabilities(loaded, cases)
    synthetic = card.synthetic or is_synthetic(cases)
    table = prediction_table(respell_labels(cases, card.classes), card, probabilities, synthetic)
    if len(table) > 1 and table["prediction"].nunique() == 1:
        log.warning("Every one of the %d predictions is %s.", len(table), table["prediction"][0])
    if out is not None:
        write_csv(table, Path(out))
    if dicom_sr is not None:
        from medda.reporting.dicom_sr import write_structured_report

        for ref, row, decided in zip(
            cases.refs, probabilities, card.decide(probabilities), strict=True
        ):
            write_structured_report(ref, card, row, decided, Path(dicom_sr))
    return table


def open_model(path: str | Path, site: str | None) -> Model:
    """Load a model, and say what its user must know."""
    model = load_model(path, site)
    if model.card.synthetic:
        log.info("SYNTHETIC: this model was trained on a phantom and has no clinical meaning.")
    if model.statistics[model.site]:
        others = "".join(f" (or --site {name})" for name in model.card.sites if name != model.site)
        log.info("Using the %s site's normalisation statistics%s.", model.site, others)
    return model


def stream_probabilities(model: Model, cases: Cases) -> np.ndarray:
    chunks = stream_pixels(cases.refs, model.card.preprocessing)
    return np.concatenate([model.probabilities(chunk) for chunk in chunks])


def _check_structured_reports(cases: Cases, folder: Path) -> None:
    from medda.reporting.dicom_sr import require_dicom

    require_unused(folder)
    require_dicom(cases.refs)
