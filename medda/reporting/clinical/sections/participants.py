"""Who the cases came from: classes, age, sex and device, site by site."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from medda.reporting import wording
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.subgroups import UNKNOWN, groups_of, usual_columns, years
from medda.reporting.document import Block, Cell, Formatted, Table

SITES_IN_A_TABLE = 5
COUNTED = {"Sex": "Sex", "Scanner": "Device"}


@dataclass(frozen=True)
class Site:
    name: str
    """Empty where nothing names it."""
    cases: pd.DataFrame
    """`patient` and `label`, then any columns that describe the patients."""

    @cached_property
    def patients(self) -> int:
        return int(self.cases["patient"].nunique())


def sites_of(cases: pd.DataFrame, name: str | None) -> list[Site]:
    """By the `site` column. `name` is for the cases that it leaves out."""
    if (column := usual_columns(cases).get("Site")) is None or cases.empty:
        return [Site(name or "", cases)] if len(cases) else []
    return [
        Site((name or "") if own == UNKNOWN else own, cases.iloc[members])
        for own, members in groups_of(cases[column]).items()
    ]


def evaluated_sites(evaluation: Evaluation) -> list[Site]:
    settings = evaluation.settings
    name = settings.source_name if evaluation.is_internal else settings.site_name
    return sites_of(_evaluated(evaluation), name)


def participants(evaluation: Evaluation) -> Iterator[Block]:
    settings, sites = evaluation.settings, evaluated_sites(evaluation)
    columns = {
        site.name or ("Site not recorded" if sites[1:] else "Evaluated"): site for site in sites
    }
    if sites[1:]:
        columns["All evaluated"] = Site("", _evaluated(evaluation))
    if run := evaluation.run:
        source = run.cases_of("source")
        for site in sites_of(
            source[source["split"].isin(["train", "validation"])], settings.source_name
        ):
            columns[f"Development: {site.name}" if site.name else "Development"] = site
    least, unit = settings.smallest_group, evaluation.cohort.unit
    described = {
        title: _describe(site, evaluation)
        for title, site in columns.items()
        if site.patients >= least
    }
    note = f"Sex and device are counted in {unit}s, and shown from {least} on."
    if hidden := len(columns) - len(described):
        note += f" Sites of under {least} {unit}s, which are not shown: {hidden}."
    items = list(dict.fromkeys(item for cells in described.values() for item in cells))
    items.sort(
        key=lambda item: [item.startswith(f"{title}: ") for title in reversed(COUNTED.values())]
    )
    titles = list(described)
    for number, start in enumerate(range(0, len(titles), SITES_IN_A_TABLE)):
        shown = titles[start : start + SITES_IN_A_TABLE]
        yield Table(
            f"participants_{number + 1}" if number else "participants",
            f"Participants by site{', continued' if number else ''}.",
            ["Characteristic", *shown],
            [[item, *(described[title].get(item) for title in shown)] for item in items],
            note,
        )


def _evaluated(evaluation: Evaluation) -> pd.DataFrame:
    cohort = evaluation.labelled or evaluation.cohort
    names = np.array([*cohort.label_space.classes, ""], dtype=object)  # No label is -1.
    described = cohort.columns[list(usual_columns(cohort.columns).values())]
    return described.assign(patient=cohort.patients, label=names[cohort.labels])


def _describe(site: Site, evaluation: Evaluation) -> dict[str, Cell]:
    least, label_space = evaluation.settings.smallest_group, evaluation.label_space
    cells: dict[str, Cell] = {
        wording.unit_title(evaluation.cohort.unit): site.patients,
        "Cases": len(site.cases),
    }
    labels = site.cases["label"].value_counts()
    of_label = dict(zip(label_space.encode(labels.index), labels, strict=True))
    for label, name in enumerate(label_space.classes if labels.index.any() else ()):
        cells[f"Labelled '{name}'"] = _share(int(of_label.get(label, 0)), len(site.cases), 0)
    columns = usual_columns(site.cases)
    if "Age" in columns:
        ages = years(site.cases.drop_duplicates("patient")[columns["Age"]]).dropna()
        if len(ages) >= least:
            low, median, high = ages.quantile([0.25, 0.5, 0.75])
            cells["Age, median (IQR)"] = Formatted(
                median, f"{median:.3g} ({low:.3g} to {high:.3g})"
            )
    for title, shown_as in COUNTED.items():
        if title not in columns:
            continue
        pairs, rare = site.cases.drop_duplicates(["patient", columns[title]]), 0
        for name, members in groups_of(pairs[columns[title]]).items():
            if len(members) >= least or title == "Sex":
                cells[f"{shown_as}: {name}"] = _share(len(members), site.patients, least)
            else:  # The name of a rare device may point to its patients.
                rare += len(members)
        if rare:
            cells[f"{shown_as}: rare ones"] = _share(rare, site.patients, least)
    return cells


def _share(count: int, total: int, least: int) -> Cell:
    if count < least:
        return Formatted(None, f"< {least}")
    return Formatted(count, f"{count:,} ({wording.percent(count / total)})")
