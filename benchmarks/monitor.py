"""How soon `medda monitor` finds real changes, and how often it cries wolf.

    python -m benchmarks.monitor DATA/scores/mammography

Each trial draws half of site A's patients as the reference. Patients come in a random order.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import medda
from medda.reporting.clinical.prediction_table import PredictionTable
from medda.workflows.monitor.signals import traces
from medda.workflows.monitor.streams import Stream, settle_classes

COLUMNS = {"score": "pred1", "patient": "id", "label": "malignant"}
CHANGES = ("A_after_update", "B", "C")
LEAD_IN, AFTER = 1000, 1000


def in_order(rows: pd.DataFrame, patients: np.ndarray) -> pd.DataFrame:
    return rows.set_index("patient").loc[patients].reset_index()


def trials(folder: Path, count: int, threshold: float) -> None:
    tables = {name: PredictionTable(folder / f"{name}.csv", COLUMNS) for name in ("A", *CHANGES)}
    labels = settle_classes(list(tables.values()), None, None)
    sites = {}
    for offset, (name, table) in enumerate(tables.items()):
        rows = Stream.of_table(table, labels, threshold).rows
        sites[name] = rows.assign(patient=rows["patient"] + offset * 10**6, device="")

    def first_alarm(rows: pd.DataFrame, reference: Stream) -> float:
        """In patients."""
        stream = Stream.in_order(rows)
        found = [
            one.row for trace in traces(stream, reference, labels, 0.05) for one in trace.alarms()
        ]
        return stream.rows["patient"].loc[: min(found)].nunique() if found else np.inf

    results = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        own, other = np.array_split(rng.permutation(sites["A"]["patient"].unique()), 2)
        reference, steady = Stream.in_order(in_order(sites["A"], own)), in_order(sites["A"], other)
        result = {
            "unchanged": first_alarm(steady, reference),
            "unchanged, rows shuffled": first_alarm(
                steady.sample(frac=1, random_state=rng), reference
            ),
        }
        for name in CHANGES:
            changed = in_order(
                sites[name], rng.permutation(sites[name]["patient"].unique())[:AFTER]
            )
            later = pd.concat([in_order(sites["A"], other[:LEAD_IN]), changed])
            result[name] = first_alarm(changed, reference)
            result[f"{name}, after {LEAD_IN} of A"] = first_alarm(later, reference) - LEAD_IN
        results.append(result)
    for name, delays in pd.DataFrame(results).items():
        median, late = np.quantile(delays, [0.5, 0.95], method="higher")
        print(f"{name:32} alarms {np.isfinite(delays).mean():6.1%}", end="")
        print("" if name.startswith("unchanged") else f"  median {median:4.0f}  95% {late:4.0f}")


def million_rows(folder: Path, threshold: float) -> None:
    """A million patients of site A, with dates, labels and eight devices."""
    site, rng, size = pd.read_csv(folder / "A.csv"), np.random.default_rng(0), 10**6

    def drawn(count: int) -> pd.DataFrame:
        return site.sample(count, replace=True, random_state=rng)[["malignant", "pred1"]].assign(
            id=[f"P{number}" for number in range(count)],
            date=pd.date_range("2020-01-01", periods=count, freq="2min"),
            device=rng.choice(list("ABCDEFGH"), count),
        )

    with tempfile.TemporaryDirectory() as name:
        log, reference, out = (Path(name, part) for part in ("log.csv", "reference.csv", "out"))
        drawn(size).to_csv(log, index=False)
        drawn(10**4).to_csv(reference, index=False)
        started, used = time.perf_counter(), time.process_time()
        page = medda.monitor(
            log, reference=reference, out=out, columns=COLUMNS, threshold=threshold
        )
        print(
            f"{size:,} rows: {time.perf_counter() - started:.1f} s "
            f"({time.process_time() - used:.1f} s of processor), "
            f"{len(page.results['alarms'])} alarms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="holds A.csv, A_after_update.csv, B.csv, C.csv")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--threshold", type=float, default=0.3)
    parser.add_argument("--no-million", action="store_true")
    arguments = parser.parse_args()
    if arguments.trials:
        trials(arguments.scores, arguments.trials, arguments.threshold)
    if not arguments.no_million:
        million_rows(arguments.scores, arguments.threshold)


if __name__ == "__main__":
    main()
