"""What ran, where, and with which settings."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from medda.reporting.document import Block, Table
from medda.reporting.evaluation import Run
from medda.reporting.figures.history import history_gallery
from medda.reporting.results import Results

# The `data` section is left out, because it names folders and may name patients.
RECIPE_SECTIONS = ("preprocessing", "model", "method", "train", "decision")
# `adapt` writes a whole recipe, but these are defaults there and not how the model was made.
UNKNOWN_TO_ADAPT = ("backbone", "weights", "steps", "learning_rate", "balance_classes", "rule")
DIGEST_LENGTH = 16


def training(results: Results) -> Iterator[Block]:
    run = results.evaluation.run
    if run is not None and run.history is not None:
        yield history_gallery(run.history)


def provenance(results: Results) -> Iterator[Block]:
    facts = {"Report made by": f"medda {version('medda')}"}
    if results.evaluation.run is not None:
        facts |= _run_facts(results.evaluation.run)
    yield Table("provenance", "How this came to be.", ["Item", "Value"], list(facts.items()))


def _run_facts(run: Run) -> dict[str, str]:
    record = run.record
    facts = {
        "Command": f"medda {record.command}",
        "Run on": record.created,
        "Hardware": record.hardware,
        "Software": ", ".join(f"{name} {number}" for name, number in record.packages.items()),
        "Image digests": ", ".join(
            f"{name} {digest[:DIGEST_LENGTH]}" for name, digest in record.fingerprints.items()
        ),
        "Time": ", ".join(f"{stage} {seconds:,.0f} s" for stage, seconds in record.timings.items()),
    } | {
        f"Recipe: {section}": ", ".join(_settings(_applied(run, section)))
        for section in RECIPE_SECTIONS
    }
    return {item: value for item, value in facts.items() if value}


def _applied(run: Run, section: str) -> dict[str, Any]:
    unknown = UNKNOWN_TO_ADAPT if run.record.command == "adapt" and section != "method" else ()
    given = run.recipe.get(section) or {}
    return {key: value for key, value in given.items() if key not in unknown}


def _settings(section: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key} = {'a local file' if _names_file(key, value) else value}"


def _names_file(key: str, value: object) -> bool:
    if key == "weights":
        return value not in ("pretrained", "random")
    return key != "backbone" and any(sign in str(value) for sign in ("/", "\\", ".yaml", ".yml"))
