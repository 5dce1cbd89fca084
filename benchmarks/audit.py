"""Time and peak memory of `medda audit` as a dataset grows, from an empty cache.

    python benchmarks/audit.py [COUNT ...]

The images are small and generated. One in a hundred is a copy of another: alternately the same
file, and a resized JPEG. Needs Linux or macOS.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

COUNTS = (10_000, 100_000)
COPY_EVERY = 100
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

Pair = frozenset[str]


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float


def write_images(folder: Path, count: int) -> set[Pair]:
    """Fill `split/class/` folders, and return the planted pairs of file names."""
    rng, planted = np.random.default_rng(0), set()
    # Radiographs share most of their structure, which is what makes the search hard.
    anatomy = rng.uniform(0, 150, (12, 12))
    for number in range(count):
        place = folder / ("test" if number % 7 == 0 else "train") / f"class{number % 3}"
        place.mkdir(parents=True, exist_ok=True)
        if number % COPY_EVERY != 1:
            coarse = (anatomy + rng.uniform(0, 100, anatomy.shape)).astype(np.uint8)
            image = Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC)
            original = place / f"{number}.jpg"
            image.save(original, quality=90)
            continue
        copy = place / f"{number}.jpg"
        if len(planted) % 2:
            image.resize((48, 48)).save(copy, quality=70)
        else:
            shutil.copy(original, copy)
        planted.add(frozenset((original.name, copy.name)))
    return planted


def run_audit(root: Path) -> Cost:
    command = [sys.executable, "-m", "medda", "audit", f"{root}/data", "--out", f"{root}/audit"]
    environment = os.environ | {"MEDDA_CACHE": f"{root}/cache"}
    started = time.monotonic()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("medda audit failed.")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.monotonic() - started, cpu, usage.ru_maxrss * MAXRSS_BYTES / 1e9)


def found_pairs(root: Path) -> set[Pair]:
    with (root / "audit" / "duplicates.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {frozenset(Path(row[side]).name for side in ("path_a", "path_b")) for row in rows}


def main(counts: list[int]) -> None:
    print("| Images | Wall, s | CPU, s | Peak memory, GB | Planted pairs found | Other pairs |")
    print("|---|---|---|---|---|---|")
    costs = []
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            planted = write_images(Path(scratch, "data"), count)
            costs.append(cost := run_audit(Path(scratch)))
            found = found_pairs(Path(scratch))
        print(
            f"| {count:,} | {cost.wall:.0f} | {cost.cpu:.0f} | {cost.gigabytes:.2f} "
            f"| {len(found & planted):,} of {len(planted):,} | {len(found - planted):,} |",
            flush=True,
        )
    print(
        f"\n{counts[-1] / counts[0]:g} times the images took {costs[-1].wall / costs[0].wall:.1f} "
        f"times the wall time and {costs[-1].cpu / costs[0].cpu:.1f} times the CPU time."
    )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or list(COUNTS))
