"""What a study decided along the way, for the terminal and the report."""

import logging
from collections.abc import Iterable

log = logging.getLogger(__name__)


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

    def keep(self, role: str, logged: Iterable[str]) -> None:
        """Keep what a reader has already logged about the set that a role draws on."""
        sentences = (f"{role.replace('_', ' ').capitalize()} data. {note}" for note in logged)
        self.sentences += [sentence for sentence in sentences if sentence not in self.sentences]
