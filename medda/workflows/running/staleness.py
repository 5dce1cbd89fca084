"""Finished results stand only while their cases keep the labels that they were scored on.

Nothing here reaches training: it only refuses to go on.
"""

from collections import Counter
from pathlib import PurePath

import pandas as pd

from medda.files import OutputTakenError
from medda.names import without_missing
from medda.runs.card import ModelCard
from medda.runs.folder import RunFolder
from medda.tables import read_table
from medda.workflows.running.task import Task


def require_same_labels(folder: RunFolder, task: Task) -> None:
    """For a run that is known to have the task's images, and so lists them in the same order."""
    _require_same_positive_class(folder, task)
    scored = {
        "scored": (folder.predictions, task.evaluated),
        "source": (folder.source_predictions, task.source_test),
    }
    for name, (path, part) in scored.items():
        if part is None or not path.exists():
            continue
        before, now = map(_facts, (read_table(path, ["label"]), part.cases.cases.table))
        if len(before) != len(now):
            raise _stale(folder, f"the number of {name} cases has changed")
        for column in before.columns.intersection(now.columns):
            if changed := int((before[column] != now[column]).sum()):
                raise _stale(folder, f"the {column} of {changed:,} {name} cases has changed")


def require_same_cases(folder: RunFolder, task: Task) -> None:
    """For a run with another seed, and so with other splits and fingerprints."""
    _require_same_positive_class(folder, task)
    before, now = map(_labelled_files, (read_table(folder.cases, ["label"]), task.cases))
    if changed := max((before - now).total(), (now - before).total()):
        raise _stale(folder, f"the file or the label of {changed:,} cases has changed")


def _require_same_positive_class(folder: RunFolder, task: Task) -> None:
    before = ModelCard.read(folder.card).decision.positive_class
    if before != task.bench.data.positive_class:
        raise _stale(folder, f"the positive class was '{before}'")


def _facts(cases: pd.DataFrame) -> pd.DataFrame:
    """What results depend on. A case with no patient has its path there, which may change."""
    patients = cases["patient"].mask(cases["patient"] == cases["path"], "")
    facts = cases.assign(patient=patients).drop(columns="path").reset_index(drop=True)
    subgroups = facts.columns.drop(["label", "patient"])
    facts[subgroups] = facts[subgroups].apply(without_missing)  # Format 1 kept NA as it was typed.
    return facts.apply(lambda cells: cells.str.split().str.join(" "))


def _labelled_files(cases: pd.DataFrame) -> Counter[tuple[str, str, str]]:
    rows = cases[["domain", "path", "label"]].itertuples(index=False)
    return Counter((domain, PurePath(path).name, label) for domain, path, label in rows)


def _stale(folder: RunFolder, change: str) -> OutputTakenError:
    return OutputTakenError(
        f"The results in {folder.root} no longer hold: {change}. Choose another --out, or score "
        "a finished model on corrected labels with `medda evaluate`."
    )
