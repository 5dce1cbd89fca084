"""What a study decided along the way, for the terminal and the report."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

log = logging.getLogger(__name__)


class Tally(str):
    """A note that counts cases by what became of each, and can count a selection of them."""

    __slots__ = ("heading", "kinds", "outcomes")
    heading: str
    kinds: Sequence[str]
    outcomes: Sequence[str]

    @classmethod
    def of(cls, heading: str, kinds: Sequence[str], outcomes: Sequence[str]) -> Self:
        """`outcomes` has one of `kinds` for each case."""
        counts = Counter(outcomes)
        phrases = "; ".join(f"{counts[kind]:,} {kind}" for kind in kinds if counts[kind])
        tally = cls(f"{heading}: {phrases}.")
        tally.heading, tally.kinds, tally.outcomes = heading, kinds, outcomes
        return tally

    def select(self, positions: Iterable[int]) -> Self:
        return self.of(self.heading, self.kinds, [self.outcomes[place] for place in positions])


class Notes:
    """Sentences with counts, and with no identifier or file name. Each is logged as it comes."""

    def __init__(self) -> None:
        self.sentences: list[str] = []

    def tell(self, sentence: str) -> None:
        self.sentences.append(sentence)
        log.info("%s", sentence)

    def warn(self, sentence: str) -> None:
        self.sentences.append(sentence)
        log.warning("%s", sentence)

    def keep(self, role: str, logged: Iterable[str], is_selection: bool) -> None:
        """Keep what a reader has already logged about the set that a role draws on."""
        for note in logged:
            scope = ", before selection" * (is_selection and not isinstance(note, Tally))
            sentence = f"{role.replace('_', ' ').capitalize()} data{scope}. {note}"
            if sentence not in self.sentences:
                self.sentences.append(sentence)
