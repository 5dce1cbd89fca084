"""Time one training step side by side: `python -m benchmarks.speed KERMANY_FULLRES`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.speed import others, ours
from benchmarks.speed.workload import Contender, Workload, measure

BY_METHOD: dict[str, dict[str, Contender]] = {
    "dsan": {
        "research loop": others.research_loop,
        "medda": ours.medda,
        "bare step": ours.bare,
        "medda, float32": partial(ours.medda, precision="float32"),
        "bare step, float32": partial(ours.bare, precision="float32"),
    },
    "coral": {
        "skada": others.skada,
        "medda": ours.medda,
        "medda, float32": partial(ours.medda, precision="float32"),
    },
}
ON_A_GPU: dict[str, Contender] = {
    "medda, CUDA graphs": partial(ours.medda, cuda_graphs=True),
    "bare step, CUDA graphs": partial(ours.bare, cuda_graphs=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="class folders of full-resolution X-rays")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backbones", nargs="+", default=["resnet18", "resnet50"])
    arguments = parser.parse_args()
    steps = 30 if arguments.device == "cuda" else 2
    print("| Backbone | Method | Loop | ms a step | Speed against the first | Peak GB |")
    print("|---|---|---|---|---|---|")
    for backbone in arguments.backbones:
        work = Workload(arguments.images, backbone, "dsan", arguments.device, steps)
        for method, contenders in BY_METHOD.items():
            if "skada" in contenders and not find_spec("skada"):
                print(f"| {backbone} | {method} | skipped: pip install skada skorch | | | |")
                continue
            first, extra = None, ON_A_GPU if (work.device, method) == ("cuda", "dsan") else {}
            for name, contender in (contenders | extra).items():
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    job = process.submit(measure, contender, replace(work, method=method))
                seconds, peak = job.result()
                first = first or seconds
                figures = f"{1000 * seconds:,.1f} | {first / seconds:.2f}× | {peak:.1f}"
                print(f"| {backbone} | {method} | {name} | {figures} |", flush=True)
    for backbone in arguments.backbones:
        share = ours.share_of_bare(
            Workload(arguments.images, backbone, "dsan", arguments.device, steps)
        )
        print(
            f"{backbone}: medda reaches {share:.0%} of the bare step's rate, taking turns with it."
        )


if __name__ == "__main__":
    main()
