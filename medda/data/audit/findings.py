"""An audit's problems in sentences, the gravest first."""

from collections import defaultdict
from collections.abc import Iterator

from medda.data.audit.results import AuditResults
from medda.errors import some_of


def with_sentences(results: AuditResults, hidden_names: int) -> AuditResults:
    """Fill in `findings` and `limits` from the counts."""
    findings = (*_leaks(results), *_labels(results), *_files(results))
    limits = tuple(_limits(results, hidden_names))
    return results.model_copy(update={"findings": findings, "limits": limits})


def _limits(results: AuditResults, hidden_names: int) -> Iterator[str]:
    if anonymous := [part.name for part in results.parts if part.patients is None]:
        yield f"No patients are known for {some_of(anonymous)}, so none could be traced there."
    if len(results.parts) == 1:
        yield "There is one set and no split, so leaks between splits could not be checked."
    if namesakes := results.patients.namesakes:
        yield (
            f"{_count(namesakes, 'identifier')} found in different datasets or sites, and taken "
            "as different people. If they are the same people, use --identifiers shared."
        )
    if hidden_names:
        yield (
            f"Names that may be a patient's, and are shown as 'unnamed': {hidden_names:,}. "
            "names.csv lists them, and --show-names puts them in the page."
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _leaks(results: AuditResults) -> Iterator[str]:
    person = "lesion" if results.unit == "lesion" else "patient"
    if shared := results.patients.in_several_parts:
        yield f"{_count(shared, person)} in more than one split or set."
    images = {part.name: part.images for part in results.parts}
    for one in results.overlaps:
        # The smaller part is the one whose score the copies would flatter.
        if one.images_with_a_copy and (images[one.part], one.part) < (images[one.other], one.other):
            yield (
                f"{one.images_with_a_copy:,} of the {_count(images[one.part], 'image')} in "
                f"'{one.part}' with a copy in '{one.other}'."
            )
    if shared := results.patients.at_several_sites:
        yield f"{_count(shared, person)} at more than one site."
    if copies := results.duplicates.at_several_sites:
        yield f"{copies:,} images with a copy at another site."


def _labels(results: AuditResults) -> Iterator[str]:
    if groups := sum(conflict.groups for conflict in results.conflicts):
        labels = some_of([" / ".join(one.labels) for one in results.conflicts], 3, "; ")
        yield f"{_count(groups, 'group')} of copies with conflicting labels: {labels}."
    for one in results.shortcuts:
        if one.predicts:
            yield f"A shortcut: the {one.feature} alone predicts '{one.label}' (AUC {one.auc:.2f})."
    lacking = defaultdict(list)
    for row in results.balance:
        absent = [f"'{name}'" for name in results.classes if name not in row.counts]
        if row.counts and absent:
            lacking[some_of(absent, 5)].append(f"'{row.place}'")
    for classes, places in lacking.items():
        yield f"No image of {classes} in {some_of(places, 5)}."


def _files(results: AuditResults) -> Iterator[str]:
    if copies := results.duplicates.images:
        groups = _count(results.duplicates.groups, "group")
        yield f"{copies:,} images that are copies of one another, in {groups}."
    if unreadable := sum(part.unreadable for part in results.parts):
        yield f"{_count(unreadable, 'unreadable image')}."
    if constant := sum(part.constant for part in results.parts):
        yield f"{_count(constant, 'constant image')}, where every pixel has the same value."
