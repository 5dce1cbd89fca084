"""A patient's photographs as one case, beside a model that scores each by itself."""

from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

import medda
from benchmarks import markdown
from medda.runs.run import Run

PAIRS = {"retinopathy": ("odir", "mexico", "dr"), "glaucoma": ("hygd", "odir", "glaucoma")}
"""Source, target and positive class."""
SIZES = ["model.image_size=84"]
WAYS = {"images": [], "patients": ["data.bag_by=patient"]}


def measure(sites: Path, out: Path, settings: list[str]) -> None:
    markdown.header("Task", "Images", "Patients", "Each image", "Mean", "Highest", "Attention")
    for task, (source, target, positive) in PAIRS.items():
        paths = {"source": sites / task / f"{source}.csv", "target": sites / task / f"{target}.csv"}
        runs = {way: Run(out / task / way) for way in WAYS}
        for way, run in runs.items():
            if not run.is_finished:
                overrides = [*SIZES, *WAYS[way], *settings]
                medda.train("fundus", **paths, overrides=overrides, out=run.folder, resume=True)
        images, bags = (_scores(run, positive) for run in runs.values())
        patients = images.groupby("patient")
        by_mean = patients.agg({"label": "max", "score": "mean"})
        scored = (images, by_mean, patients.max(), bags)
        aucs = (f"{roc_auc_score(one['label'], one['score']):.3f}" for one in scored)
        markdown.row(f"{task}, {source} → {target}", len(images), len(bags), *aucs)


def _scores(run: Run, positive: str) -> pd.DataFrame:
    table = pd.read_csv(run.baseline.predictions)
    own = {"label": table["label"] == positive, "score": table[f"prob_{positive}"]}
    return table[["patient"]].assign(**own)
