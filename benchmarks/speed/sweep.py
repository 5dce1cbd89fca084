"""Seven methods × three seeds on a frozen backbone: `python -m benchmarks.speed.sweep DATA`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.others import research_loop
from benchmarks.speed.turns import take_turns
from benchmarks.speed.workload import BATCH, Workload

BACKBONE, IMAGE_SIZE = "vit_small_patch14_dinov2.lvd142m", 168
METHODS = ("source_only", "coral", "dan", "dann", "dsan", "bnm", "dcan")
SEEDS, STEPS = 3, 600


def seconds_to_compare(data: Path, cache: Path, out: Path) -> float:
    settings = {
        "model.backbone": BACKBONE,
        "model.image_size": IMAGE_SIZE,
        "model.freeze": "all",
        "train.steps": STEPS,
        "train.batch_size": BATCH,
    }
    command = [sys.executable, "-m", "medda", "compare", "--recipe", "pneumonia_dsan.yaml"]
    command += ["--data", str(data), "--methods", ",".join(METHODS), "--seeds", str(SEEDS)]
    command += ["--out", str(out), *(f"--set={key}={value}" for key, value in settings.items())]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | {"MEDDA_CACHE": str(cache)}, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds kermany/chest_xray and kermany_fullres")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cold, warm = (
            seconds_to_compare(data / "kermany/chest_xray", scratch / "cache", scratch / run)
            for run in ("cold", "warm")
        )
    work = Workload(data / "kermany_fullres", BACKBONE, "dsan", "cpu", 1, IMAGE_SIZE, frozen=True)
    [timing] = take_turns({"research loop": research_loop}, work, turns=9).values()
    step = statistics.median(timing.seconds)
    # Source-only passes no target batch, so its steps count half.
    extrapolated = step * STEPS * SEEDS * (len(METHODS) - 0.5)
    print(f"medda: {cold:.0f} s from cold, {warm:.0f} s with features cached.")
    print(f"Research loop: {step:.2f} s a step, so about {extrapolated:,.0f} s (extrapolated).")
    print(f"From cold, medda is {extrapolated / cold:.0f} times as fast.")


if __name__ == "__main__":
    main()
