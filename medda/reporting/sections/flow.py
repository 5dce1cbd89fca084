"""Where every case went."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from medda.reporting import wording
from medda.reporting.document import Block, Cell, Table
from medda.reporting.evaluation import Cohort
from medda.reporting.results import Results


def case_flow(results: Results) -> Iterator[Block]:
    evaluation, labelled = results.evaluation, results.labelled
    if evaluation.run is not None:
        yield _run_cases(evaluation.run.cases)
    left_out = results.left_out
    rows: list[list[Cell]] = [["To be evaluated", len(labelled) + sum(left_out.values()), None]]
    rows += [[f"Left out: {reason}", count, None] for reason, count in left_out.items()]
    rows.append(_counted("In the metrics", labelled))
    if labelled and labelled.positive is not None:
        for index, name in enumerate(labelled.classes):
            members = labelled.select(np.flatnonzero(labelled.labels == index))
            rows.append(_counted(f"Labelled '{name}'", members))
    header = ["Stage", "Cases", wording.unit_title(labelled.unit)]
    yield Table("case_flow", "The evaluated cases.", header, rows)


def _counted(stage: str, cohort: Cohort) -> list[Cell]:
    return [stage, len(cohort), cohort.patient_count]


def _run_cases(cases: pd.DataFrame) -> Table:
    reason = cases["excluded"]
    use = cases["split"].mask(reason != "", "excluded, " + reason)
    is_labelled = cases["label"] != ""
    keys = [cases["domain"], reason != "", use]
    domains = list(cases["domain"].unique())
    order = {"train": 0, "validation": 1, "test": 2}
    groups = sorted(
        cases.assign(labelled=is_labelled).groupby(keys),
        key=lambda group: (domains.index(group[0][0]), group[0][1], order.get(group[0][2], 3)),
    )
    rows: list[list[Cell]] = [
        [
            f"{domain.capitalize()}: {used}",
            len(part),
            int(part["labelled"].sum()),
            part["patient"].nunique(),
        ]
        for (domain, _, used), part in groups
    ]
    note = "A unit is a patient where patients are known, otherwise a lesion or an image."
    return Table(
        "data", "All cases of the run.", ["Set", "Cases", "With a label", "Units"], rows, note
    )
