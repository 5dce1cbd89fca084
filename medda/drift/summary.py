"""The answer to "is this site different, and how?", as `shift.json` holds it."""

from dataclasses import asdict, dataclass
from typing import Any

from medda.drift.comparison import Comparison
from medda.drift.predictions import Outlook
from medda.runs.versioned import FORMAT_VERSION

DEGREES = ((0.9, "very different from"), (0.7, "clearly different from"))


@dataclass(frozen=True)
class SiteSize:
    name: str
    images: int
    measured: int
    units: int
    """Independent patients, lesions or images among the measured."""
    unit: str


@dataclass(frozen=True)
class Shift:
    source: SiteSize
    target: SiteSize
    comparison: Comparison
    sites: list[SiteSize]
    """Those of the matrix; none unless there are more than two."""
    pairs: dict[tuple[int, int], Comparison]
    """By position in `sites`, the lower first."""
    outlook: Outlook | None
    notes: list[str]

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
        pairs = [
            {"source": self.sites[first].name, "target": self.sites[second].name}
            | _headline(found)
            | {"differences": [one.name for one in found.differences if one.differs]}
            for (first, second), found in self.pairs.items()
        ]
        return {
            "format_version": FORMAT_VERSION,
            **_headline(self.comparison),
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


def _headline(found: Comparison) -> dict[str, Any]:
    return {
        "site_auc": found.site_auc.value,
        "site_auc_low": found.site_auc.low,
        "site_auc_high": found.site_auc.high,
        "a_distance": found.a_distance,
        "mmd": found.mmd,
        "p_value": found.p_value,
        "differs": found.differs,
    }
