"""How the DICOM acquisition tags of two sites differ. None of them identifies a patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from medda.metrics.estimate import ALPHA

CATEGORIES = {
    "Modality": "Modality",
    "Manufacturer": "Manufacturer",
    "ManufacturerModelName": "Scanner model",
    "ViewPosition": "View",
    "DetectorType": "Detector",
    "PhotometricInterpretation": "Photometric interpretation",
    "BitsStored": "Bits stored",
    "ConvolutionKernel": "Reconstruction kernel",
    "ScanningSequence": "Scanning sequence",
}
NUMBERS = {
    "KVP": "Tube voltage, kVp",
    "Exposure": "Exposure, mAs",
    "DistanceSourceToDetector": "Source to detector, mm",
    "PixelSpacing": "Pixel spacing, mm",
    "ImagerPixelSpacing": "Detector pixel spacing, mm",
    "SliceThickness": "Slice thickness, mm",
    "MagneticFieldStrength": "Field strength, T",
    "RepetitionTime": "Repetition time, ms",
    "EchoTime": "Echo time, ms",
    "FlipAngle": "Flip angle, degrees",
}
KEYWORDS = (*CATEGORIES, *NUMBERS)
NOT_RECORDED = "not recorded"
VALUES_SHOWN = 3
LEAST_DISTANCE = 0.1

_FIRST_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


@dataclass(frozen=True)
class TagDifference:
    keyword: str
    title: str
    source: str
    """The commonest values with their shares, or the median and the range."""
    target: str
    distance: float | None
    """0 for alike, 1 for no overlap. None where a site does not record the tag."""
    differs: bool


def tag_table(tags: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    """One row a case. A tag with several numbers, such as a spacing, gives its first."""
    table = pd.DataFrame(list(tags), columns=KEYWORDS, dtype=object).fillna("").astype(str)
    categories = {key: table[key].str.strip().str.upper().replace("", np.nan) for key in CATEGORIES}
    numbers = {key: table[key].str.extract(_FIRST_NUMBER)[0].astype(float) for key in NUMBERS}
    return pd.DataFrame(categories | numbers).replace([np.inf, -np.inf], np.nan)


def compare_tags(source: pd.DataFrame, target: pd.DataFrame) -> list[TagDifference]:
    """Compare `tag_table`s that hold one case of each patient, the largest difference first."""
    recorded = {key: (source[key].dropna(), target[key].dropna()) for key in KEYWORDS}
    tests = {
        key: (_compare_numbers if key in NUMBERS else _compare_categories)(*sides)
        for key, sides in recorded.items()
        if all(len(side) for side in sides)
    }
    adjusted = scipy.stats.false_discovery_control([p_value for _, p_value in tests.values()])
    significant = {key for key, p_value in zip(tests, adjusted, strict=True) if p_value < ALPHA}
    differences = [
        TagDifference(
            key,
            (CATEGORIES | NUMBERS)[key],
            _describe(key, source[key]),
            _describe(key, target[key]),
            tests[key][0] if key in tests else None,
            key in significant and tests[key][0] >= LEAST_DISTANCE,
        )
        for key, sides in recorded.items()
        if any(len(side) for side in sides)
    ]
    return sorted(differences, key=lambda tag: (not tag.differs, -(tag.distance or 0)))


def _compare_numbers(source: pd.Series, target: pd.Series) -> tuple[float, float]:
    test = scipy.stats.ks_2samp(source, target)
    return float(test.statistic), float(test.pvalue)


def _compare_categories(source: pd.Series, target: pd.Series) -> tuple[float, float]:
    counts = pd.concat([source.value_counts(), target.value_counts()], axis=1).fillna(0).to_numpy()
    total_variation = np.abs(np.diff(counts / counts.sum(axis=0))).sum() / 2
    return float(total_variation), float(scipy.stats.chi2_contingency(counts).pvalue)


def _describe(keyword: str, values: pd.Series) -> str:
    known = values.dropna()
    if known.empty:
        return NOT_RECORDED
    if keyword in NUMBERS:
        spread = f" ({known.min():.4g} to {known.max():.4g})" if known.nunique() > 1 else ""
        parts = [f"{known.median():.4g}{spread}"]
    else:
        shares = known.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        shares = shares / len(values)
        parts = [f"{value} {share:.0%}" for value, share in shares[:VALUES_SHOWN].items()]
        if len(shares) > VALUES_SHOWN:
            parts.append(f"others {shares[VALUES_SHOWN:].sum():.0%}")
    if len(known) < len(values):
        parts.append(f"{NOT_RECORDED} {values.isna().mean():.0%}")
    return ", ".join(parts)
