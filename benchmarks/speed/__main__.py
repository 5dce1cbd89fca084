"""Time one training step side by side: `python -m benchmarks.speed KERMANY_FULLRES`."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import quantile_test

from benchmarks.speed import others, ours
from benchmarks.speed.turns import take_turns
from benchmarks.speed.workload import Loop, Workload
from medda.devices import best_device

LEAST_SPEED = {
    "cpu": {"research loop": 1.2, "bare step": 0.95, "skada": 1.0},
    "gpu": {"research loop": 5.0, "bare step": 0.9, "skada": 1.0},
}
"""What medda aims for, as a multiple of each loop's rate."""


class Race(NamedTuple):
    work: Workload
    rivals: dict[str, Loop]
    turns: int


def races(work: Workload) -> Iterator[Race]:
    """Each is against medda's default step. A close one needs many short turns."""
    float32 = {"medda in float32": partial(ours.medda, precision="float32")}
    yield Race(work, float32 | {"research loop": others.research_loop}, turns=9)
    limits: dict[str, Loop] = {"bare step": ours.bare}
    yield Race(replace(work, steps=work.steps // 2), limits, turns=81)
    if find_spec("skada"):
        yield Race(replace(work, method="coral"), float32 | {"skada": others.skada}, turns=9)
    else:
        print("To compare with skada too: pip install skada skorch", file=sys.stderr)


def run(race: Race) -> None:
    work = race.work
    aims = LEAST_SPEED["cpu" if work.device == "cpu" else "gpu"]
    timings = take_turns({"medda": ours.medda} | race.rivals, work, race.turns)
    for name, (seconds, gigabytes) in timings.items():
        ratios = seconds / timings["medda"].seconds
        speed, (low, high) = np.median(ratios), quantile_test(ratios).confidence_interval()
        cells = [work.backbone, work.method, name, f"{1000 * np.median(seconds):,.1f}"]
        cells.append(f"{gigabytes:.1f}")
        cells.append(f"{speed:.2f} ({low:.2f} to {high:.2f})" if name in race.rivals else "")
        aim = aims.get(name)
        cells.append(f"{aim:g}: {'met' if speed >= aim else 'MISSED'}" if aim else "")
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="class folders of full-resolution X-rays")
    parser.add_argument("--device", default=best_device().type)
    parser.add_argument("--backbones", nargs="+", default=["resnet18", "resnet50"])
    arguments = parser.parse_args()
    steps = 2 if arguments.device == "cpu" else 30
    print("| Backbone | Method | Loop | ms a step | Peak GB | medda's speed (95% CI) | Aim |")
    print("|---|---|---|---|---|---|---|")
    for backbone in arguments.backbones:
        for race in races(Workload(arguments.images, backbone, "dsan", arguments.device, steps)):
            run(race)


if __name__ == "__main__":
    main()
