"""Every method on frozen features: `python -m benchmarks.sites.methods DATA --out DIR`.

It trains and scores, and writes no run folder or report, so a method takes seconds. Each result is
a file, and the same command goes on where it stopped.
"""

import argparse
import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partialmethod
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

from benchmarks.markdown import header, row
from benchmarks.sites.tasks import NETWORKS, PAIRS, Task, melanoma_or_naevus, tasks
from medda.allocator import reuse_freed_memory
from medda.files import write_json
from medda.methods import BASELINE, METHODS
from medda.models.features import FeatureCache
from medda.recipe.loading import load_recipe, with_overrides
from medda.recipe.schema import Recipe
from medda.runs.run import Run
from medda.training.data import Labelled
from medda.workflows.experiment import Experiment

OFFICE = "office31_amazon_to_webcam"
FLIPPED = 0.3
NEED_IMAGES = ("ssrt", "cyclegan", "histogram", "fourier", "self_supervised", "zero_shot", "dapl")
SHARED_WITH_CALTECH = [
    "back_pack", "bike", "calculator", "headphones", "keyboard", "laptop_computer", "monitor",
    "mouse", "mug", "projector",
]  # fmt: skip
POOR_CAMERA = ["illuminant:kelvin=8000", "resolution:3", "gaussian_noise:2", "jpeg:3"]

Variants = Mapping[str, Mapping[str, Any]]
"""A row's title, and what it changes in the recipe."""


class Table(NamedTuple):
    tasks: Mapping[str, Task]
    variants: Variants
    seeds: int
    metrics: tuple[str, ...]
    flipped: float = 0
    """The share of the source's training and validation labels that are made wrong."""
    model: Mapping[str, Any] = NETWORKS["frozen"]


def tables(data: Path, out: Path) -> dict[str, Table]:
    def named(*names: str) -> Variants:
        return {f"`{name}`": {"method.name": name} for name in (BASELINE, *names)}

    def with_and_without(setting: str, *names: str) -> Variants:
        ridge = {"method.name": BASELINE, "model.head": "linear"}
        rows = named(*names) | {"Ridge head": ridge}
        changed = {f"{title}, `{setting}`": {**rows[title], setting: True} for title in rows}
        return {title: (rows | changed)[title] for title in sorted(rows | changed)}

    every = tasks(data, out)
    office, pairs = every[OFFICE], {name: every[f"pair_{name}"] for name in PAIRS}
    webcam = office.data["target"]
    ten = {"target": webcam | {"where": webcam["where"] | {"label": SHARED_WITH_CALTECH}}}
    amazon = office.data["source"]
    amazon_alone = {
        "source": amazon | {"share": [0, 0.7]},
        "target": amazon | {"share": [0.7, 1], "scanner": POOR_CAMERA},
    }
    clinics = ("vidir_modern", "vidir_molemax")
    two = {"source": [str(melanoma_or_naevus(data, site, out)) for site in clinics]}
    melanoma, both = pairs["melanoma"], ("auc", "balanced_accuracy")
    on_features = named(*(name for name in METHODS if name not in NEED_IMAGES))
    later = "adabn", "adda", "wdgrl", "mada", "mixup", "dann_ib", "can", "wmmd", "jpda"
    return {
        "office": Table({"31 classes": office}, named(*later), 3, ("accuracy",)),
        "choice": Table(
            {"amazon alone": office._replace(data=amazon_alone)},
            on_features,
            3,
            ("accuracy",),
            model=load_recipe("office31_dinov2").model.model_dump(),
        ),
        "partial": Table(
            {"ten classes": office._replace(data=office.data | ten)},
            named("pada") | {"`dann`": {"method.name": "dann", "train.match_classes": False}},
            3,
            ("accuracy",),
        ),
        "noisy": Table(
            {"office": office} | {name: pairs[name] for name in ("white_cells", "breast")},
            with_and_without("train.noisy_labels"),
            3,
            ("balanced_accuracy",),
            FLIPPED,
        ),
        "sources": Table(
            {"melanoma": melanoma._replace(data=melanoma.data | two)},
            with_and_without("data.sites_apart", "dann"),
            3,
            both,
        ),
        "pairs": Table(pairs, on_features, 1, both),
    }


def measure(table: Table, folder: Path, chosen: Callable[[str], Any]) -> pd.DataFrame:
    """Fit the chosen variants that have no result yet, and return all that have one."""
    results = []
    for (task, settings), seed in product(table.tasks.items(), range(table.seeds)):
        base = Recipe.model_validate(
            settings.recipe("frozen") | {"seed": seed, "model": table.model}
        )

        @cache
        def experiment(sites_apart: bool, base: Recipe = base) -> Experiment:
            prepared = Experiment.prepare(base.changed("data", sites_apart=sites_apart))
            _flip_labels(prepared, table.flipped, base.seed)
            return prepared

        for title, changes in table.variants.items():
            path = folder / re.sub(r"\W+", "-", f"{task} {title} {seed}")
            if chosen(title) and not path.exists():
                recipe = with_overrides(base, changes)
                write_json(path, _scores(experiment(recipe.data.sites_apart), recipe))
            if path.exists():
                results.append({"task": task, "variant": title, **json.loads(path.read_bytes())})
    return pd.DataFrame(results)


def _flip_labels(experiment: Experiment, share: float, seed: int) -> None:
    rng, classes = np.random.default_rng(seed), len(experiment.data.labels)

    def flipped(cases: Labelled) -> Labelled:
        count = len(cases.labels)
        moves = (rng.random(count) < share) * rng.integers(1, classes, count)
        return replace(cases, labels=(cases.labels + moves) % classes)

    source = experiment.data.require_source()
    source = replace(source, train=flipped(source.train), validation=flipped(source.validation))
    experiment.data = replace(experiment.data, source=source)


def _scores(experiment: Experiment, recipe: Recipe) -> dict[str, float]:
    recipe = experiment.complete(recipe)
    with TemporaryDirectory() as scratch:
        baseline = experiment.baseline(recipe, Run(Path(scratch)))
        model = experiment.fit(recipe, Path(scratch), baseline).model
    labels, probabilities = (
        experiment.study.evaluated.labels,
        model.probabilities(experiment.evaluated),
    )
    present, decided = np.unique(labels), model.decide(probabilities)
    return {
        "auc": float(roc_auc_score(labels[:, None] == present, probabilities[:, present])),
        "balanced_accuracy": float(recall_score(labels, decided, labels=present, average="macro")),
        "accuracy": float(np.mean(decided == labels)),
        "declined": baseline is not None and model is baseline.model,
    }


def print_table(table: Table, results: pd.DataFrame) -> None:
    """In per cent, the mean over seeds. With one task, the last column is the range over them."""

    def cell(rows: pd.DataFrame) -> str:
        return " / ".join(f"{100 * rows[metric].mean():.1f}" for metric in table.metrics)

    has_several = len(table.tasks) > 1
    header("Method", *table.tasks, "Mean" if has_several else "Range")
    for title, rows in results.groupby("variant", sort=False):
        by_task = [rows[rows["task"] == task] for task in table.tasks]
        cells = ["kept" if own["declined"].all() else cell(own) for own in by_task]
        last = 100 * rows[table.metrics[-1]]
        row(title, *cells, cell(rows) if has_several else f"{last.min():.1f} to {last.max():.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for benchmarks.sites")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--tables", nargs="+", help="office, choice, partial, noisy, sources or pairs"
    )
    parser.add_argument("--rows", default="", help="fit only those that match this expression")
    parser.add_argument("--bf16", action="store_true", help="compute the features more quickly")
    arguments = parser.parse_args()
    reuse_freed_memory()
    logging.basicConfig(level=logging.ERROR)
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    if arguments.bf16:
        FeatureCache.__init__ = partialmethod(FeatureCache.__init__, bf16=True)
    every = tables(arguments.data.resolve(), out)
    for name in arguments.tables or every:
        print_table(
            every[name], measure(every[name], out / name, re.compile(arguments.rows).search)
        )


if __name__ == "__main__":
    main()
