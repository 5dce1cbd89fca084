"""Label-free estimates beside the true values, as a Markdown table: why no command uses them.

    python benchmarks/estimates.py RUN [RUN ...]

Labels give only the true values. With several classes, a row shows the class on which either
estimator of prevalence is furthest out.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from medda.drift.accuracy import atc, atc_threshold_from_quantiles
from medda.drift.label_shift import bbse, em, is_invertible, reweight
from medda.runs.card import ModelCard
from medda.runs.run import Run
from medda.tables import parse_numbers, read_table

HEADER = ("Run", "Model", "Class", "True share", "BBSE", "EM", "True accuracy", "ATC")


def cells_of(outputs: Run) -> list[str]:
    card, path = ModelCard.read(outputs.card), outputs.predictions
    table = read_table(path, ("patient", "label", "prediction"))
    table = table[table["label"] != ""]
    if table.empty:
        raise SystemExit(f"{path} has no labels to give the true values.")
    index_of = {name: index for index, name in enumerate(card.classes)}
    labels, decisions = (table[name].map(index_of).to_numpy() for name in ("label", "prediction"))
    probabilities = np.column_stack([parse_numbers(table[f"prob_{c}"], path) for c in card.classes])
    probabilities = reweight(probabilities, np.divide(card.source.prevalence, card.prevalence))

    confusion, mean = np.array(card.source.confusion), np.array(card.source.mean_probabilities)
    ratios = bbse(confusion, decisions) if is_invertible(confusion) else np.nan
    shares = np.array([reweight(confusion.sum(axis=1), ratios), mean * em(mean, probabilities)])
    truth = np.bincount(labels, minlength=len(card.classes)) / len(labels)
    furthest = np.nanmax(np.abs(shares - truth), axis=0).argmax()
    shown = index_of.get(card.decision.positive_class, furthest)

    cases, errors = confusion.sum(), confusion.sum() - confusion.trace()
    threshold = atc_threshold_from_quantiles(card.source.confidence_quantiles, errors, cases)
    accuracies = np.mean(labels == decisions), atc(threshold, probabilities.max(axis=1))
    figures = (truth[shown], *shares[:, shown], *accuracies)
    return [card.method, card.classes[shown], *(f"{figure:.2f}" for figure in figures)]


def rows(runs: list[Path]) -> Iterator[list[str]]:
    for run in map(Run, runs):
        for outputs in (run.baseline, run) if run.baseline.card.exists() else (run,):
            yield [run.folder.resolve().name, *cells_of(outputs)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    for cells in (HEADER, ["---"] * len(HEADER), *rows(parser.parse_args().runs)):
        print("|", " | ".join(text.replace("|", "\\|") for text in cells), "|")
