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
# Random labels teach nothing, which the guard would rightly object to.
SHORT_RUN = (
    "model.backbone=resnet18.tv_in1k",
    "train.steps=20",
    "train.checkups=1",
    "train.guard=false",
)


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


def measure(count: int, root: Path) -> dict[str, float]:
    source, target, cache = root / "source", root / "target", root / "cache"
    write_images(source, count, seed=1)
    write_images(target, count // 10, seed=2)

    def train(freeze: str) -> tuple[dict[str, float], float]:
        command = ["train", "--recipe=pneumonia_dsan.yaml", f"--out={root / freeze}"]
        command += [f"--source={source}", f"--target={target}", f"--set=model.freeze={freeze}"]
        _, peak = watch([*command, *(f"--set={setting}" for setting in SHORT_RUN)], cache)
        return json.loads((root / freeze / "run.json").read_bytes())["timings"], peak

    (cold, tuning), (warm, frozen) = train("none"), train("all")
    predict = ["predict", str(root / "none"), str(source), f"--out={root / 'predicted.csv'}"]
    seconds, predicting = watch(predict, cache)
    return {
        "Caching pixels, s": cold["images"],
        "Caching features, s": warm["features"],
        "Predicting, s": seconds,
        "Fine-tuning, GB": tuning,
        "Training on frozen features, GB": frozen,
        "Predicting, GB": predicting,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2000, help="the smaller source's size")
    counts, results = [parser.parse_args().images * times for times in (1, 10)], []
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            results.append(measure(count, Path(name)))
    print(f"| Source images | {counts[0]:,} | {counts[1]:,} | Ratio |\n|---|---|---|---|")
    for name in results[0]:
        few, many = (result[name] for result in results)
        print(f"| {name} | {few:.3g} | {many:.3g} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
