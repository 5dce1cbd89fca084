"""Import three models that other code has trained, get the settings wrong, and adapt. As Markdown.

    python -m benchmarks.imports DATA WORK [--only reproduce mistakes adapt] [--models densenet vit]

DATA holds kermany/chest_xray. WORK keeps the trained models for the next time.
It needs lightning, and medda's `transformers` and `onnx` extras.
"""

import argparse
import time
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score

import medda
from benchmarks.imports import outside
from benchmarks.markdown import header, row
from medda.allocator import reuse_freed_memory
from medda.data.sources import read_cases
from medda.runs.run import Run

CLASSES = {"classes": outside.CLASSES}
STEPS: dict[str, dict[str, Any]] = {
    "densenet": {"image_size": 96, "resize": "crop", "resize_to": 110},
    "vit": {"image_size": 112, "interpolation": "bicubic", "mean": 0.5, "std": 0.5},
    "resnet": {
        "image_size": 96,
        "resize": "crop",
        "resize_to": 109,
        "floor_crop": True,
        "interpolation": "torch_bicubic",
    },
}
OPTIONS: dict[str, dict[str, Any]] = {
    "densenet": {"architecture": "torchvision:densenet121", **CLASSES, **STEPS["densenet"]},
    "vit": {"architecture": "timm:vit_tiny_patch16_224", **CLASSES, **STEPS["vit"]},
    "resnet": {},
}
MISTAKES = [
    ("densenet", {"mean": 0.5}),
    ("densenet", {"resize": "stretch", "resize_to": None}),
    ("densenet", {"classes": outside.CLASSES[::-1]}),
    ("vit", {"mean": None, "std": None}),
    ("vit", {"resize": "pad"}),
    ("vit", {"interpolation": None}),
    ("vit", {"classes": outside.CLASSES[::-1]}),
]
TRAINING_SHARE, RARE = 0.7, 0.05


class Bench:
    """Kermany's training patients, divided into the makers' and the new site's."""

    def __init__(self, data: Path, work: Path, models: list[str]) -> None:
        self.models = models
        self.work, self.scratch = work, Path(mkdtemp(dir=work))
        cases = read_cases(data / "kermany" / "chest_xray").table
        cases = cases[cases["path"].str.contains("/train/")].sample(frac=1, random_state=0)
        patients = cases["patient"].unique()
        is_makers = cases["patient"].isin(
            np.random.default_rng(0).permutation(patients)[: int(TRAINING_SHARE * len(patients))]
        )
        others = cases.loc[~is_makers, ["path", "label", "patient"]]
        is_reference = others["patient"].isin(others["patient"].unique()[::5])
        self.reference, self.site = others[is_reference], others[~is_reference]
        for path, label in cases.loc[is_makers, ["path", "label"]].to_numpy():
            if not (link := work / "training" / label / Path(path).name).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
        full_size = sorted((data / "kermany_fullres").rglob("*.jp*g"))
        self.checked = [*full_size, *map(Path, self.site["path"])][:100]

    def fresh(self, name: str = "out") -> Path:
        return Path(mkdtemp(dir=self.scratch)) / name

    def table(self, frame: pd.DataFrame) -> Path:
        frame.to_csv(path := self.fresh("table.csv"), index=False)
        return path

    def trained(self, name: str) -> Path:
        folder = self.work / name
        if not (folder / "model.onnx").exists():
            folder.mkdir(exist_ok=True)
            torch.manual_seed(0)
            network, prepare = getattr(outside, name)(self.work / "training", folder)
            outside.predictions(network, prepare, self.checked).to_csv(folder / "own.csv")
            outside.save_onnx(network, prepare, folder / "model.onnx")
        return folder

    def imported(self, name: str, **changes: Any) -> Path:
        folder = self.trained(name)
        options = OPTIONS[name] | changes
        return medda.import_model(folder / "weights", out=self.fresh(), **options).folder

    def difference(self, model: Path, own: pd.DataFrame) -> str:
        found = medda.predict(model, self.table(own[["path"]]))
        found = found.set_index(found["path"].map(lambda path: Path(path).name))["prob_PNEUMONIA"]
        theirs = own.set_index(own["path"].map(lambda path: Path(path).name))["score"]
        return f"{(found - theirs).abs().max(skipna=False):.1e}"


def reproduce(bench: Bench) -> None:
    header("Model", "Its weights", "Its ONNX file", "medda's ONNX export", "Seconds to import")
    for name in bench.models:
        folder = bench.trained(name)
        own, started = pd.read_csv(folder / "own.csv"), time.monotonic()
        model = bench.imported(name, check=folder / "own.csv")
        seconds = time.monotonic() - started
        theirs = medda.import_model(
            folder / "model.onnx", out=bench.fresh(), **CLASSES, **STEPS[name]
        )
        exported = medda.export(model, "onnx", bench.fresh("model.onnx")).path
        ours = medda.import_model(exported, out=bench.fresh())
        models = (model, theirs.folder, ours.folder)
        row(name, *(bench.difference(one, own) for one in models), f"{seconds:.0f}")


def mistakes(bench: Bench) -> None:
    header("Model", "Mistake", "Answer", "Seconds")
    for name, mistake in (pair for pair in MISTAKES if pair[0] in bench.models):
        started, answer = time.monotonic(), "ACCEPTED"
        try:
            bench.imported(name, check=bench.trained(name) / "own.csv", **mistake)
        except medda.InputError as error:
            answer = str(error).splitlines()[1]
        row(name, mistake, answer, f"{time.monotonic() - started:.0f}")


def adapt(bench: Bench) -> None:
    normal, ill = (bench.site[bench.site["label"] == name] for name in outside.CLASSES)
    mixes = {
        "74%": bench.site.head(400),
        "5%": pd.concat([normal, ill.head(round(len(normal) * RARE / (1 - RARE)))]),
    }
    sites = {}
    for share, cases in mixes.items():
        sites["same", share] = bench.table(cases)
        medda.corrupt(sites["same", share], "xray_portable", out=(copy := bench.fresh()))
        sites["portable", share] = copy / "manifest.csv"
    header("Model", "Reference", *(f"{scanner} scanner, {share}" for scanner, share in sites))
    for name in bench.models:
        for reference in (None, bench.table(bench.reference)):
            model = bench.imported(name, reference=reference)
            runs = {key: medda.adapt(model, site, out=bench.fresh()) for key, site in sites.items()}
            changes = (f"{_accuracy(r.baseline):.3f} → {_accuracy(r):.3f}" for r in runs.values())
            row(name, "yes" if reference else "no", *changes)
        if name == "densenet":
            handed_back = _handed_back(bench, runs["portable", "74%"])
            row(name, "in torchvision, differs by", "", handed_back, "", "")


def _handed_back(bench: Bench, adapted: Run) -> str:
    network = outside.plain_densenet()
    path = medda.export(adapted.folder, "state_dict", bench.fresh("adapted.pt")).path
    network.load_state_dict(torch.load(path, weights_only=True))
    images = [*map(Path, pd.read_csv(adapted.predictions)["path"][:100])]
    own = outside.predictions(network, outside.DENSENET_STEPS, images)
    return bench.difference(adapted.folder, own)


def _accuracy(run: Run) -> float:
    table = pd.read_csv(run.predictions)
    return balanced_accuracy_score(table["label"], table["prediction"])


def main() -> None:
    parts = {part.__name__: part for part in (reproduce, mistakes, adapt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=OPTIONS, default=OPTIONS)
    given = parser.parse_args()
    reuse_freed_memory()
    given.work.mkdir(exist_ok=True)
    bench = Bench(given.data.resolve(), given.work.resolve(), list(given.models))
    for name in given.only:
        parts[name](bench)


if __name__ == "__main__":
    main()
