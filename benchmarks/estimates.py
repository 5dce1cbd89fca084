"""Label-free estimates beside the true values, as a Markdown table.

    python benchmarks/estimates.py RUN [RUN ...]

Labels give only the true values. With several classes, a prevalence row shows the class on which
either estimator is furthest out. The check on appearance needs the images, and is not run here.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from medda.drift.estimates import TargetOutputs, estimate
from medda.drift.label_shift import reweight
from medda.drift.trust import find_doubts
from medda.metrics.estimate import Estimate
from medda.runs.card import ModelCard
from medda.runs.folder import ModelOutputs, RunFolder
from medda.tables import parse_numbers, read_table

HEADER = (
    "Run", "Model", "Class", "True prevalence", "BBSE", "EM", "True accuracy", "ATC",
    "Failed checks",
)  # fmt: skip


def cell(found: Estimate, truth: float) -> str:
    if found.value is None:
        return "not estimable"
    miss = "" if found.low <= truth <= found.high else " ✗"
    return f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f}){miss}"


def cells_of(outputs: ModelOutputs) -> list[str]:
    card, path = ModelCard.read(outputs.card), outputs.predictions
    table = read_table(path, ("patient", "label", "prediction"))
    table = table[table["label"] != ""]
    if table.empty:
        raise SystemExit(f"{path} has no labels to give the true values.")
    index_of = {name: index for index, name in enumerate(card.classes)}
    labels, decisions = (table[name].map(index_of).to_numpy() for name in ("label", "prediction"))
    probabilities = np.column_stack([parse_numbers(table[f"prob_{c}"], path) for c in card.classes])
    probabilities = reweight(probabilities, np.divide(card.source.prevalence, card.prevalence))
    target = TargetOutputs(probabilities, decisions, table["patient"].to_numpy())
    found = estimate(card.source, target)

    prevalence = np.bincount(labels, minlength=len(card.classes)) / len(labels)
    values = np.array([[one.value for one in each] for each in (found.bbse, found.em)], float)
    furthest = np.nanmax(np.abs(values - prevalence), axis=0).argmax()
    shown = index_of.get(card.decision.positive_class, furthest)
    accuracy = np.mean(labels == decisions)
    failed = dict.fromkeys(doubt.check for doubt in find_doubts(card, target, found))
    return [
        card.method,
        card.classes[shown],
        f"{prevalence[shown]:.3f}",
        cell(found.bbse[shown], prevalence[shown]),
        cell(found.em[shown], prevalence[shown]),
        f"{accuracy:.3f}",
        cell(found.atc, accuracy),
        ", ".join(failed) or "none",
    ]


def rows(runs: list[Path]) -> Iterator[list[str]]:
    for run in map(RunFolder, runs):
        for outputs in (run.baseline, run) if run.baseline.card.exists() else (run,):
            yield [run.root.resolve().name, *cells_of(outputs)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    for cells in (HEADER, ["---"] * len(HEADER), *rows(parser.parse_args().runs)):
        print("|", " | ".join(text.replace("|", "\\|") for text in cells), "|")
    print("\n✗: the true value lies outside the 95% interval.")
