"""The tables and figures of `medda compare`, made from its run folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from medda.errors import some_of
from medda.reporting.comparison import figures, results, tables
from medda.reporting.document import Block, Paragraph, Report, Section
from medda.reporting.exports import FORMATS
from medda.runs.comparison import Trial
from medda.runs.record import RunRecord
from medda.tables import write_csv


def write_comparison(
    trials: Sequence[Trial], failures: Mapping[Trial, str], folder: Path
) -> tuple[pd.DataFrame, Report]:
    finished = [trial for trial in trials if trial not in failures]
    records = [RunRecord.read(trial.folder.record) for trial in finished]
    synthetic = any(record.synthetic for record in records)
    runs = results.run_table(trials, failures)
    summary = results.over_seeds(runs)
    mark = {"provenance": "SYNTHETIC"} if synthetic else {}
    write_csv(runs.assign(**mark), folder / "runs.csv")
    write_csv(summary.assign(**mark), folder / "summary.csv")
    verdict = _verdict(runs)
    caveats = [verdict, *_caveats(records, len(failures)), *_earlier_release(finished)]
    sections = [
        Section("Results", [*caveats, *tables.result_tables(summary)]),
        Section("Learning curves", figures.learning_curves(finished)),
        Section("Features", figures.embeddings(finished)),
    ]
    report = Report(
        title="Comparison of methods",
        subtitle=f"{len(finished)} runs. medda is for research use.",
        synthetic=synthetic,
        sections=[section for section in sections if section.blocks],
        results={"verdict": {"sentence": verdict.text}},
    )
    for name in ("html", "markdown", "latex"):
        FORMATS.load(name)(report, folder)
    return runs, report


def _verdict(runs: pd.DataFrame) -> Paragraph:
    """A mean over seeds can hide a harm, so the runs' own verdicts come first."""
    judged = runs.dropna(subset="verdict")
    judged = judged[judged["method"] != "source_only"]
    tallies = [
        f"{method}: " + ", ".join(f"{count} {name}" for name, count in own.value_counts().items())
        for method, own in judged.groupby("method", sort=False)["verdict"]
    ]
    is_alarming = judged["verdict"].isin(["harmed", "mixed", "missed"]).any()
    text = f"Verdicts by run. {'; '.join(tallies)}." if tallies else "No run has a verdict."
    return Paragraph(text, "warning" if is_alarming else "plain")


def _caveats(records: Sequence[RunRecord], failed: int) -> list[Block]:
    caveats: list[Block] = []
    if failed:
        text = f"Runs that failed and are left out: {failed}. runs.csv gives each cause."
        caveats.append(Paragraph(text, "warning"))
    if any(record.transductive for record in records):
        text = "Transductive: adaptation saw the scored images, without their labels."
        caveats.append(Paragraph(text, "note"))
    if any(record.simulated_shift for record in records):
        caveats.append(Paragraph("The shift is simulated, so this is a stress test.", "note"))
    return caveats


def _earlier_release(finished: Sequence[Trial]) -> list[Block]:
    earlier = [trial for trial in finished if trial.is_from_earlier_release]
    if not earlier:
        return []
    runs = [*dict.fromkeys(f"{trial.method} with seed {trial.seed}" for trial in earlier)]
    text = (
        f"An earlier release of medda made {len(earlier)} of these {len(finished)} runs: "
        f"{some_of(runs)}. So that all are trained alike, a named method matches classes here only "
        "if the recipe says so, as it did then. Only newer runs have today's guard and today's "
        "`auto`. For a comparison under today's defaults, choose another --out."
    )
    return [Paragraph(text, "warning")]
