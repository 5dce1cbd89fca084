"""What `method: auto` tried, and why it chose as it did."""

from collections.abc import Iterator

from medda.reporting.document import Block, Paragraph, Table
from medda.reporting.results import Results

SCORES = {
    "source_validation": "Source validation",
    "importance_weighted": "Importance-weighted",
    "dev": "DEV",
    "information_maximisation": "Information",
    "bnm": "BNM",
    "class_ami": "Class AMI",
}


def choice(results: Results) -> Iterator[Block]:
    run = results.evaluation.run
    if run is None or (made := run.record.choice) is None:
        return
    scores = [name for name in SCORES if any(name in one.scores for one in made.candidates)]
    rows = [
        [
            one.name,
            "chosen"
            if one.name == made.chosen
            else f"dropped: {one.dropped}"
            if one.dropped
            else "sound",
            *map(one.scores.get, scores),
        ]
        for one in made.candidates
    ]
    yield Paragraph(made.reason)
    if not rows:
        return
    yield Table(
        "candidates",
        "The candidates and their label-free scores. Higher is better.",
        ["Candidate", "Outcome", *(SCORES[name] for name in scores)],
        rows,
        "No target label was used. The scores are for review; they did not rank the candidates.",
    )
