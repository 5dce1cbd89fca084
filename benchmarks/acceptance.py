"""Whether worklists, goals and local thresholds keep their promises on real scores.

python benchmarks/acceptance.py SCORES_FOLDER [PART...]

The folder holds the tables of Roschewitz et al. (Nat Commun 2023). Each whole table is the truth,
and patients are drawn from it. The parts are worklists, random, guarantee and alignment.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import medda
from medda.metrics.goals import one_sided_bounds
from medda.metrics.ranking import counts_by_threshold
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, assess
from medda.metrics.thresholds import guaranteed_threshold
from medda.metrics.weighting import Sampling, WeightedBootstrap
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores, score_source
from medda.workflows.sample import draw_for_testing

DRAWS = 1000
RESAMPLES = 1000
MAMMOGRAPHY = {name: f"mammography/{name}.csv" for name in ("A", "A_after_update", "B", "C")}
PATHOLOGY = {name: f"pathology/{name}_outputs.csv" for name in ("id_val", "val")}
TABLES = MAMMOGRAPHY | PATHOLOGY

Study = tuple[Cohort, Bootstrap]


def columns(name: str) -> dict[str, str]:
    label = "malignant" if name in MAMMOGRAPHY else "label"
    return {"label": label, "score": "pred1", "patient": "id"}


def read(folder: Path, name: str, threshold: float) -> Cohort:
    source = score_source(folder / TABLES[name], columns(name), threshold=threshold)
    return Scores.read(source).cohort()


def finding(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    return cohort.scored("model").against_rest(1)[::2]


def reference_threshold(folder: Path, name: str) -> float:
    """Where sensitivity equals specificity, at the reference site of this table's model."""
    truth, scores = finding(read(folder, "A" if name in MAMMOGRAPHY else "id_val", 0.5))
    true, false = counts_by_threshold(truth, scores)
    return float(np.unique(scores)[::-1][np.argmin(abs(true / true[-1] + false / false[-1] - 1))])


def truth_of(site: Cohort) -> dict[str, float]:
    return {
        k: one.value for k, one in assess(site.scored("model"), site.bootstrap(1)).metrics.items()
    }


def worklists_of(site: Cohort, n: int, resamples: int = RESAMPLES) -> Iterator[Study]:
    for seed in range(DRAWS):
        draw = draw_for_testing(site, n, seed)
        cases, places = site.cases_of(draw.chosen)
        sampling = Sampling.of_strata(draw.strata[places], draw.sizes, places, places >= 0)
        yield site.select(cases), WeightedBootstrap(places, sampling, resamples, seed)


def random_samples(site: Cohort, n: int) -> Iterator[Study]:
    """With replacement, as from a site that goes on."""
    rng, by_patient = np.random.default_rng(0), np.argsort(site.patients, kind="stable")
    by_patient = by_patient.reshape(site.patient_count, -1)
    for seed in range(DRAWS):
        cases = by_patient[rng.integers(len(by_patient), size=n)]
        patients = np.arange(n).repeat(cases.shape[1])
        yield site.select(cases.ravel()), Bootstrap(patients, RESAMPLES, seed)


def measure(studies: Iterator[Study], truth: dict[str, float]) -> pd.DataFrame:
    """A study that cannot estimate a metric counts as not covering it.

    The goals lie a hair above and below the truth, where a wrong verdict is likeliest.
    """
    rows = []
    for cohort, bootstrap in studies:
        model = assess(cohort.scored("model"), bootstrap)
        for metric, true in truth.items():
            row, one = {"metric": metric, "covered": 0, "falsely met": 0}, model.metrics[metric]
            if one.value is not None:
                low, high, *_ = one_sided_bounds(metric, model, bootstrap)
                row |= {"falsely met": low > true, "falsely missed": high < true}
                row["squared error"] = (one.value - true) ** 2
            if one.low is not None:
                row |= {"covered": one.low <= true <= one.high, "width": one.high - one.low}
            rows.append(row)
    return pd.DataFrame(rows).set_index("metric").astype(float).groupby("metric").mean()


def show(title: str, table: pd.DataFrame) -> None:
    shown = table.drop(columns="squared error").loc[list(HEADLINE)]
    print(f"\n{title}\n{shown.to_string(float_format='{:.3f}'.format)}", flush=True)


def worklists(folder: Path) -> None:
    for name, n in [*((name, 100) for name in TABLES), ("B", 300), ("val", 300)]:
        site = read(folder, name, reference_threshold(folder, name))
        found = measure(worklists_of(site, n), truth := truth_of(site))
        if name in PATHOLOGY and n == 100:
            plain = measure(random_samples(site, n), truth)
            found["worth, by error"] = n * plain["squared error"] / found["squared error"]
            found["worth, by width"] = n * (plain["width"] / found["width"]) ** 2
            show(f"{name}: {n} random patients", plain)
        show(f"{name}: a worklist of {n}", found)


def random(folder: Path) -> None:
    for name, n in (("val", 500), ("C", 1000)):
        site = read(folder, name, reference_threshold(folder, name))
        show(f"{name}: {n} random patients", measure(random_samples(site, n), truth_of(site)))


def guarantee(folder: Path, wanted: float = 0.9) -> None:
    plans = [(name, random_samples, 1500) for name in ("A", "B", "C")]
    plans += [
        ("val", random_samples, 100),
        ("val", random_samples, 400),
        ("val", worklists_of, 100),
    ]
    for name, studies, n in plans:
        site = read(folder, name, reference_threshold(folder, name))
        truth, scores = finding(site)
        found = [
            guaranteed_threshold("sensitivity", wanted, *finding(cohort), bootstrap)
            for cohort, bootstrap in studies(site, n)
        ]
        cuts = [cut for cut in found if cut is not None]
        reached = np.mean([np.mean(scores[truth] >= cut) >= wanted for cut in cuts])
        cost = np.median([np.mean(scores[~truth] < cut) for cut in cuts])
        print(
            f"{name}, {studies.__name__} {n}: {len(cuts)} thresholds, of which {reached:.1%} reach "
            f"a sensitivity of {wanted}; median specificity {cost:.3f}",
            flush=True,
        )


def alignment(folder: Path) -> None:
    """Through the command itself, on tables that have lost their labels."""
    for name, reference, cut_to in (
        *((name, "A", None) for name in ("B", "A_after_update", "C")),
        *(("val", "id_val", share) for share in (None, 0.1)),
    ):
        table, threshold = pd.read_csv(folder / TABLES[name]), reference_threshold(folder, name)
        is_ill = table.pop(columns(name)["label"]).astype(bool)
        if cut_to:
            kept = is_ill[is_ill].sample(
                round((~is_ill).sum() * cut_to / (1 - cut_to)), random_state=0
            )
            is_ill = pd.concat([kept, is_ill[~is_ill]])
            table = table.loc[is_ill.index]
        with TemporaryDirectory() as home:
            table.to_csv(f"{home}/site.csv", index=False)
            moved = medda.calibrate(
                f"{home}/site.csv",
                reference=folder / TABLES[reference],
                threshold=threshold,
                prevalence=is_ill.mean(),
                columns=columns(name),
                out=f"{home}/out",
            ).decision.threshold
        before, after = (
            ((table["pred1"] >= cut) == is_ill).groupby(is_ill).mean().mean()
            for cut in (threshold, moved)
        )
        print(
            f"{reference} to {name} at {is_ill.mean():.1%} disease, threshold {threshold:.4f}: "
            f"balanced accuracy {before:.4f} to {after:.4f}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (worklists, random, guarantee, alignment)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
