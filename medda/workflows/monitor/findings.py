"""One page for several findings, from the page that each would have alone."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from medda.reporting.document import (
    Block,
    Bullets,
    Cell,
    Document,
    Gallery,
    Paragraph,
    Section,
    Table,
)
from medda.reporting.wording import counted
from medda.workflows.monitor.page import ADVICE, MOST_TOLD, NO_ALARM, false_alarm_note

OF_THE_CASES = ("new_device", "new_software", "refusals")
"""Signals that are the same for every finding."""


def findings_page(pages: Mapping[str, Document], false_alarms: float) -> Document:
    """Only a finding with an alarm shows its charts."""
    first, alarms = next(iter(pages.values())), sorted(_alarms(pages), key=lambda one: one["row"])
    shown = {one["finding"] or next(iter(pages)) for one in alarms}
    sections = [Section("Summary", list(_summary(pages, alarms, false_alarms)))]
    for number, (name, page) in enumerate(pages.items(), start=1):
        if name in shown:
            blocks = (block for section in page.sections[1:] for block in section.blocks)
            sections.append(Section(name, [_numbered(block, number) for block in blocks]))
    results = {key: value for key, value in first.results.items() if key != "periods"} | {
        "false_alarms": false_alarms,
        "alarms": alarms,
        "findings": {name: {"periods": page.results["periods"]} for name, page in pages.items()},
    }
    return replace(first, sections=sections, results=results)


def _alarms(pages: Mapping[str, Document]) -> Iterator[dict[str, Any]]:
    for place, (name, page) in enumerate(pages.items()):
        for alarm in page.results["alarms"]:
            if alarm["signal"] not in OF_THE_CASES:
                yield alarm | {"finding": name, "message": f"{name}: {alarm['message']}"}
            elif not place:
                yield alarm | {"finding": None}


def _summary(
    pages: Mapping[str, Document], alarms: list[dict[str, Any]], false_alarms: float
) -> Iterator[Block]:
    if alarms:
        opening = f"{counted(len(alarms), 'alarm')}. The first came at row {alarms[0]['row']:,}."
        yield Paragraph(opening, "bad")
        yield Bullets([one["message"] for one in alarms[:MOST_TOLD]], lead="What changed first:")
        yield Bullets([*dict.fromkeys(ADVICE[one["signal"]] for one in alarms)], lead="What to do:")
    else:
        yield Paragraph(NO_ALARM, "good")
    rows: list[list[Cell]] = []
    for name in pages:
        own = [one["row"] for one in alarms if one["finding"] == name]
        rows.append([name, len(own), min(own, default=None)])
    note = "For one finding's charts, add --finding NAME."
    yield Table("findings", "Alarms by finding.", ["Finding", "Alarms", "First row"], rows, note)
    notes = next(iter(pages.values())).results["notes"]
    yield Bullets([false_alarm_note(false_alarms), *notes], "note")


def _numbered(block: Block, number: int) -> Block:
    """Each table and figure names a file."""
    if isinstance(block, Gallery):
        return replace(block, charts=[replace(c, name=f"{c.name}_{number}") for c in block.charts])
    return replace(block, name=f"{block.name}_{number}") if isinstance(block, Table) else block
