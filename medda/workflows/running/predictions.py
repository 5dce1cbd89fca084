"""The table of predictions, with a row for each case."""

import numpy as np
import pandas as pd

from medda.data.cases import COLUMNS, Cases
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


def marked(table: pd.DataFrame, synthetic: bool) -> pd.DataFrame:
    """Every row says so when it comes from the phantom."""
    return table.assign(provenance=SYNTHETIC) if synthetic else table


# TEMPORARY: write `cases.is_synthetic`.
def is_synthetic(cases: Cases) -> bool:
    return cases.is_synthetic


# TEMPORARY: write `cases.flow("test", overlap.reasons)`.
def case_flow(cases_by_role: dict[str, Cases]) -> pd.DataFrame:
    return cases_by_role["test"].flow("test")
