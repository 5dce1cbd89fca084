"""The survey's chest X-ray and Office-31 experiments, beside the accuracies that it published.

    python benchmarks/survey.py DATA --out survey

DATA holds kermany/chest_xray and office31. It needs a GPU, or about a day of two cores.
Repeating the command goes on where it stopped.
"""

import argparse
import logging
from pathlib import Path
from typing import NamedTuple

import medda
from medda.allocator import reuse_freed_memory


class Experiment(NamedTuple):
    recipe: str
    data: str
    published: dict[str, float]
    """Per cent, with ResNet-50 and the best epoch by target labels."""


EXPERIMENTS = {
    "Kermany train → test": Experiment(
        "survey/chest_xray.yaml",
        "kermany/chest_xray",
        {"source_only": 93.3, "coral": 94.9, "dan": 91.3, "dann": 91.8, "dsan": 95.4, "bnm": 94.6,
         "dcan": 91.8},
    ),
    "Office-31 amazon → webcam": Experiment(
        "survey/office31.yaml",
        "office31",
        {"source_only": 68.4, "coral": 78.0, "dan": 83.0, "dann": 88.5, "dsan": 92.5, "bnm": 89.8},
    ),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds kermany/chest_xray and office31")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    reuse_freed_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("medda").setLevel(logging.INFO)
    print("| Task | Method | Accuracy | With the checkup chosen by labels | Survey |")
    print("|---|---|---|---|---|")
    for task, (recipe, data, published) in EXPERIMENTS.items():
        runs = medda.compare(
            recipe,
            methods=list(published),
            data=arguments.data / data,
            overrides=arguments.set,
            out=arguments.out / Path(recipe).stem,
            oracle=True,
        ).runs
        for run in runs.itertuples():
            ours = f"{100 * run.accuracy:.1f} | {100 * run.oracle_accuracy:.1f}"
            print(f"| {task} | {run.method} | {ours} | {published[run.method]} |", flush=True)


if __name__ == "__main__":
    main()
