"""How `medda shift` behaves on real images, as Markdown tables.

    python -m benchmarks.shift DATA [--only false-alarms sites injected scale]

DATA holds kermany/chest_xray, nih and ham10000.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import medda
from benchmarks.markdown import header, row
from medda.data.cases import Cases
from medda.data.sources import read_cases
from medda.drift.distance import mmd_test
from medda.imaging.reading import read_scan
from medda.metrics.estimate import ALPHA, wilson
from medda.scanner.virtual import VirtualScanner
from medda.tables import write_csv
from medda.workflows.shift.appearance import glance_at, joint_features, measure, rank_differences
from medda.workflows.shift.sites import Measured, Sample, measure_all

HALVINGS = 400
INJECTED = {"blur": "sharpness", "gaussian_noise": "noise", "gamma": "intensity"}
SEVERITIES = (1, 2, 3, 4, 5)
IMAGES_PER_HALF = 150


def single_sites(data: Path) -> dict[str, Cases]:
    skin = read_cases(data / "ham10000")
    return {
        "Kermany test": read_cases(data / "kermany/chest_xray/test"),
        "NIH": read_cases(data / "nih"),
        "vienna_dias": skin.select(skin.table["site"] == "vienna_dias"),
    }


def patient_half(cases: Cases, rng: np.random.Generator) -> np.ndarray:
    patient_of, names = pd.factorize(cases.table["patient"])
    return rng.permutation(len(names))[patient_of] < len(names) // 2


def false_alarms(data: Path) -> None:
    header("Site", "Images", "Patients", "Rejected, by patient", "If shuffled by image")
    for name, cases in single_sites(data).items():
        measured = measure_all(cases.refs)
        whole = Sample.of([measured[ref] for ref in cases.refs], cases.table["patient"])
        both, is_second = joint_features(whole.appearance, whole.appearance)
        features, units = both[~is_second], whole.units
        rng, rejected = np.random.default_rng(0), np.zeros(2, int)
        for seed in range(HALVINGS):
            is_target = rng.permutation(units.max() + 1)[units] % 2 == 1
            rejected += [
                mmd_test(features, is_target, groups, seed).p_value <= ALPHA
                for groups in (units, np.arange(len(units)))
            ]
        rates = [wilson(count, HALVINGS) for count in rejected]
        shown = [f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})" for rate in rates]
        row(name, len(cases), units.max() + 1, *shown)


def sites(data: Path) -> None:
    header("Source → target", "Site AUC", "A-distance", "p", "Differs in")
    for paths, names in (
        ([data / "kermany/chest_xray", data / "nih"], []),
        ([data / "ham10000"], ["vidir_modern", "rosendahl"]),
    ):
        with TemporaryDirectory() as out:
            result = medda.shift(*paths, sites=names, out=out)
        found, auc = result.comparison, result.comparison.site_auc
        row(
            f"{result.source.name} → {result.target.name}",
            f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})",
            f"{found.a_distance:.2f}",
            found.p_value,
            ", ".join(one.name for one in found.differences if one.differs),
        )


def measures_under(cases: Cases, corruption: str | None) -> pd.DataFrame:
    scanner, measured = corruption and VirtualScanner([corruption]), []
    for scan in map(read_scan, cases.refs):
        pixels = np.rint(255 * scanner(scan.pixels, scan.digest)) / 255 if scanner else scan.pixels
        [appearance] = measure([glance_at(pixels)])
        measured.append(Measured(scan.digest, appearance, {}))
    return Sample.of(measured, cases.table["patient"]).measures


def injected(data: Path) -> None:
    """Each cell names what comes first with the target corrupted, then with the source."""
    header("Site", "Injected", "Expected", *(f"Severity {level}" for level in SEVERITIES))
    for name, cases in single_sites(data).items():
        rng = np.random.default_rng(0)
        half = patient_half(cases, rng)
        first, second = (
            cases.select(rng.permutation(np.flatnonzero(side))[:IMAGES_PER_HALF])
            for side in (half, ~half)
        )
        clean = measures_under(first, None)
        for corruption, expected in INJECTED.items():
            cells = []
            for level in SEVERITIES:
                changed = measures_under(second, f"{corruption}:{level}")
                leading = rank_differences(clean, changed)[0], rank_differences(changed, clean)[0]
                named = (one.name if one.differs else "nothing" for one in leading)
                cells.append(" / ".join(dict.fromkeys(named)))
            row(name, corruption, expected, *cells)


def scale(data: Path) -> None:
    header("Images", "--sample", "Wall s", "CPU s", "Peak MB")
    sets = read_cases(data / "kermany/chest_xray"), read_cases(data / "ham10000")
    for count, sample in ((1250, 5000), (2500, 5000), (5000, 5000), (5000, 2000)):
        with TemporaryDirectory() as folder:
            manifests = [Path(folder, name) for name in ("source.csv", "target.csv")]
            for cases, manifest in zip(sets, manifests, strict=True):
                write_csv(cases.table[["path", "patient"]][:count], manifest)
            options = "--sample", str(sample), "--out", Path(folder, "out")
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "medda", "shift", *manifests, *options],
                stdout=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("medda shift failed.")
        seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        row(f"{count:,} + {count:,}", sample, *map(round, seconds), usage.ru_maxrss // 1024)


# A child's peak memory starts from its parent's, so `scale` runs before anything heavy is loaded.
PARTS = {"scale": scale, "false-alarms": false_alarms, "sites": sites, "injected": injected}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part, run in PARTS.items():
        if part in arguments.only:
            run(arguments.data)
