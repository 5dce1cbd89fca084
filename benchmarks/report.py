"""Time and memory of `medda report` on 100,000 predictions with 2,000 clustered resamples.

python benchmarks/report.py
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

PATIENTS, IMAGES_EACH = 25_000, 4


def write_tables(folder: Path) -> None:
    """A model's and a baseline's scores, all distinct, with three columns of subgroups."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "label": rng.integers(2, size=PATIENTS),
            "site": rng.choice(list("ABCD"), PATIENTS),
            "sex": rng.choice(["F", "M"], PATIENTS),
            "age": rng.integers(1, 95, PATIENTS),
        }
    )
    cases = people.loc[people.index.repeat(IMAGES_EACH)].reset_index(names="patient")
    shared = rng.normal(size=PATIENTS).repeat(IMAGES_EACH)
    for name, separation in {"model": 2.5, "baseline": 2.0}.items():
        logits = separation * (cases["label"] - 0.5) + shared + rng.normal(size=len(cases))
        cases.assign(score=expit(logits)).to_csv(folder / f"{name}.csv", index_label="image_id")


def measure(title: str, folder: Path, *options: str) -> None:
    command = [sys.executable, "-m", "medda", "report", "model.csv", "--out", title, *options]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = after.ru_maxrss / 1e6  # Linux counts kilobytes.
    print(f"{title}: {cpu:.1f} s of CPU, {wall:.1f} s on the clock, at most {peak:.2f} GB")


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder)
        measure("one model", folder)
        goals = [f"--goal={metric}=0.8" for metric in ("sensitivity", "specificity", "auc")]
        measure("with goals", folder, *goals)
        measure("with a baseline", folder, "--baseline", "baseline.csv")


if __name__ == "__main__":
    main()
