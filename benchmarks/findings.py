"""One model for all findings against one model for each, from PA to AP chest X-rays.

    python -m benchmarks.findings DATA/sites/chest_multilabel --out runs/findings

Finished runs are kept, so the same command goes on where it stopped. Times are processor seconds,
each run from an empty cache and with its report.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import medda
from benchmarks import markdown
from medda.files import write_json
from medda.runs.run import Run

JOINT = "all"
LEAST_CASES = 30
SECONDS_FILE = "seconds.json"


def common_findings(*manifests: Path) -> list[str]:
    """Those with enough cases at every site, the commonest first."""
    counts = [pd.read_csv(one)["label"].str.get_dummies().sum() for one in manifests]
    fewest = pd.concat(counts, axis=1).min(axis=1, skipna=False).drop("No Finding")
    return list(fewest[fewest >= LEAST_CASES].sort_values(ascending=False, kind="stable").index)


def train(name: str, source: Path, target: Path, overrides: list[str], folder: Path) -> None:
    """A run that was stopped starts again, so that its time is whole."""
    shutil.rmtree(folder, ignore_errors=True)
    chosen = [f"data.{role}.finding={name}" for role in ("source", "target")]
    settings = ["preprocessing.modality=chest_xray", *overrides]
    settings += ["data.findings=all"] if name == JOINT else chosen
    with TemporaryDirectory() as cache:
        os.environ["MEDDA_CACHE"], started = cache, time.process_time()
        medda.train(source=source, target=target, overrides=settings, out=folder)
    write_json(folder / SECONDS_FILE, time.process_time() - started)


def summarise(findings: list[str], out: Path) -> None:
    def read(path: Path) -> Any:
        return json.loads(path.read_text(encoding="utf-8"))

    finished = [name for name in findings if (out / name / SECONDS_FILE).exists()]
    if not (finished and (out / JOINT / SECONDS_FILE).exists()):
        return
    joint, aucs = read(Run(out / JOINT).metrics), []
    markdown.header(
        "Finding", "Own model", "with `auto`", "One model", "with `auto`", "Verdict on `auto`"
    )
    for name in finished:
        results = (read(Run(out / name).metrics), joint["findings"][name])
        aucs.append(
            [one[key]["auc"]["value"] for one in results for key in ("baseline", "metrics")]
        )
        verdict = joint["findings"][name]["corrected"]["outcome"]
        markdown.row(name, *(f"{auc:.3f}" for auc in aucs[-1]), verdict)
    markdown.row("Mean", *(f"{auc:.3f}" for auc in np.mean(aucs, axis=0)), "")
    apart = sum(read(out / name / SECONDS_FILE) for name in finished)
    together = read(out / JOINT / SECONDS_FILE)
    print(
        f"\n{len(finished)} of {len(findings)} own models took {apart:.0f} s, and the one model "
        f"{together:.0f} s: {together / apart:.2f} of their time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", nargs="*", help=f"Train only these findings, or '{JOINT}'.")
    arguments = parser.parse_args()
    source, target = (arguments.data / f"nih_{view}.csv" for view in ("pa", "ap"))
    findings = common_findings(source, target)
    out = arguments.out / ("_".join(arguments.set) or "default")
    for name in [JOINT, *findings] if arguments.only is None else arguments.only:
        if not (out / name / SECONDS_FILE).exists():
            train(name, source, target, arguments.set, out / name)
    summarise(findings, out)


if __name__ == "__main__":
    main()
