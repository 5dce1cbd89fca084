"""Run or resume the matrix, and print its table: `python -m benchmarks.sites DATA --out DIR`."""

import argparse
import logging
from fnmatch import fnmatch
from pathlib import Path

import yaml

import medda
from benchmarks.sites.knowledge import measure_knowledge
from benchmarks.sites.summary import print_summary
from benchmarks.sites.tasks import NETWORKS, tasks
from medda.allocator import reuse_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds sites, kermany, ham10000, office31, nih, brain_tumor"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--network", choices=NETWORKS, default="default")
    parser.add_argument("--tasks", nargs="+", default=["*"], help="names, which may have a *")
    parser.add_argument("--methods", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    reuse_freed_memory()
    logging.basicConfig(format="%(message)s")
    out = arguments.out.resolve() / arguments.network
    out.mkdir(parents=True, exist_ok=True)
    every = tasks(arguments.data.resolve(), out)
    for name, task in every.items():
        if any(fnmatch(name, pattern) for pattern in arguments.tasks):
            print(name, flush=True)
            recipe = out / f"{name}.yaml"
            recipe.write_text(yaml.safe_dump(task.recipe(arguments.network)), encoding="utf-8")
            options = {
                key: getattr(arguments, key) for key in ("methods", "seeds", "jobs", "overrides")
            }
            medda.compare(recipe, out=out / name, **options)
            if arguments.network == "default":
                measure_knowledge(out / name)
    print_summary(
        {name: task for name, task in every.items() if (out / name / "runs.csv").exists()}, out
    )


if __name__ == "__main__":
    main()
