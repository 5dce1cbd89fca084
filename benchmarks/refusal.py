"""How many images of its own kind a model refuses, and how many of other kinds.

    python -m benchmarks.refusal DATA RUN...

Each run is of a task in `benchmarks.sites`. The model scores with its source's statistics, so the
target is a hospital that it has never seen. No image has headers: this measures appearance alone.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from medda.data.pixels import stream_pixels
from medda.imaging.dicom_kinds import KEYWORDS
from medda.imaging.refs import ImageRef
from medda.models.model import Model, load_model
from medda.runs.run import Run
from medda.scanner.virtual import VirtualScanner
from medda.tables import read_table
from medda.workflows.scoring import Scorer

FOLDERS = {
    "chest_xray": "kermany/chest_xray",
    "dermoscopy": "ham10000",
    "mri": "brain_tumor",
    "fundus": "sites/glaucoma",
    "ultrasound": "sites/breast_us",
    "microscopy": "sites/wbc",
    "neutral": "office31",
}
PROFILES = ("xray_portable", "xray_scanned_film", "xray_sharp_vendor")


def refused(model: Model, paths: pd.Series, profile: str | None = None) -> pd.Series:
    scorer, refs = Scorer.of(model), [ImageRef((Path(path),)) for path in paths]
    scanner = VirtualScanner(profile, seed=0) if profile else None
    for chunk in stream_pixels(refs, model.card.preprocessing, scanner):
        scorer(chunk)
    return (
        pd.Series(scorer.screen.reasons(pd.DataFrame("", range(len(refs)), KEYWORDS)), paths.index)
        != ""
    )


def some(rows: pd.Series | pd.DataFrame, most: int) -> pd.Series | pd.DataFrame:
    return rows.sample(min(most, len(rows)), random_state=1)


def measure(model: Model, target: pd.DataFrame, data: Path, own: int, others: int) -> None:
    def report(title: str, is_refused: pd.Series, groups: pd.Series) -> None:
        parts = (f"{name} {part.sum()}/{len(part)}" for name, part in is_refused.groupby(groups))
        print(f"  {title}: {np.mean(is_refused):.1%} ({', '.join(parts)})", flush=True)

    modality, target = model.card.preprocessing.modality, some(target, own)
    for profile in (None, *PROFILES * (modality == "chest_xray")):
        report(profile or "other site", refused(model, target["path"], profile), target["label"])
    foreign = pd.concat(
        {
            kind: some(pd.Series(sorted((data / folder).rglob("*.jp*g"))), others)
            for kind, folder in FOLDERS.items()
            if kind != modality
        }
    )
    report("other kinds", refused(model, foreign), foreign.index.get_level_values(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--own", type=int, default=1000, help="the most images of the other site")
    parser.add_argument("--others", type=int, default=100, help="images of each other kind")
    arguments = parser.parse_args()
    for folder in arguments.runs:
        print(folder)
        target = read_table(Run(folder).predictions, ["path", "label"])
        measure(
            load_model(folder, "source"), target, arguments.data, arguments.own, arguments.others
        )


if __name__ == "__main__":
    main()
