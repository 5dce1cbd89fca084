"""Memory and time at ten times the images: `python -m benchmarks.speed.scale`. Linux only."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 128


def write_images(folder: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for number in range(count):
        path = folder / ("normal", "pneumonia")[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (16, 16), dtype=np.uint8))
        coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC).save(path)


def watch(arguments: list[str], cache: Path) -> tuple[float, float]:
    """A command's seconds, and its peak private gigabytes: mapped cache files do not count."""
    started, peak = time.perf_counter(), 0
    environment = os.environ | {"MEDDA_CACHE": str(cache)}
    command = [sys.executable, "-m", "medda", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2000, help="the smaller source's size")
    smaller = parser.parse_args().images
    print("| Source images | Caching, s | Training, private GB | Predicting, s | private GB |")
    print("|---|---|---|---|---|")
    for count in (smaller, 10 * smaller):
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            source, target, run, cache = (root / part for part in ("a", "b", "run", "cache"))
            write_images(source, count, seed=1)
            write_images(target, count // 10, seed=2)
            train = ["train", "--recipe=pneumonia_dsan.yaml", f"--out={run}"]
            train += [f"--source={source}", f"--target={target}", "--set=train.steps=20"]
            # Random labels teach nothing, which the guard would rightly object to.
            _, training = watch(
                [*train, "--set=train.checkups=1", "--set=train.guard=false"], cache
            )
            caching = json.loads((run / "run.json").read_bytes())["timings"]["images"]
            seconds, peak = watch(["predict", str(run), str(source), f"--out={root}/p.csv"], cache)
        print(f"| {count:,} | {caching:.0f} | {training:.2f} | {seconds:.0f} | {peak:.2f} |")


if __name__ == "__main__":
    main()
