"""The tables with a row for each case: predictions, and the case flow."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from medda.data.cases import COLUMNS, Cases
from medda.data.study import SPLIT_OF_ROLE
from medda.imaging.dicom_tags import read_tags
from medda.runs.card import ModelCard

SYNTHETIC = "SYNTHETIC"
LEADING_COLUMNS = ["path", "patient", "site", "label"]


def prediction_table(
    cases: Cases, card: ModelCard, probabilities: np.ndarray, synthetic: bool
) -> pd.DataFrame:
    scores = pd.DataFrame(probabilities, columns=[f"prob_{name}" for name in card.classes])
    scores.insert(0, "prediction", np.array(card.classes)[card.decide(probabilities)])
    subgroups = cases.table.drop(columns=list(COLUMNS))
    table = pd.concat([cases.table[LEADING_COLUMNS], scores, subgroups], axis="columns")
    return marked(table, synthetic)


def case_flow(cases_by_role: Mapping[str, Cases]) -> pd.DataFrame:
    """`cases.csv` for a run that has no source and excludes nothing."""
    table = pd.concat(
        cases.table.assign(domain=role, split=SPLIT_OF_ROLE[role], excluded="")
        for role, cases in cases_by_role.items()
    )
    leading = [*LEADING_COLUMNS, "domain", "split", "excluded"]
    return table[[*leading, *table.columns.drop(leading)]]


def marked(table: pd.DataFrame, synthetic: bool) -> pd.DataFrame:
    """Every row says so when it comes from the phantom."""
    return table.assign(provenance=SYNTHETIC) if synthetic else table


def is_synthetic(cases: Cases) -> bool:
    """Whether the images declare themselves generated, as the phantom's do."""
    return read_tags(cases.refs[0], ["SyntheticData"]).get("SyntheticData") == "YES"
