"""`medda serve`: one result for each study that arrives in a folder, whatever goes wrong."""

import hashlib
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from medda.errors import InputError, MeddaError
from medda.files import sha256_of, sole_writer
from medda.runs.card import WEIGHTS_FILE
from medda.workflows.objects import takes_objects
from medda.workflows.scoring import SavedModel
from medda.workflows.serve.inbox import Arrival, cases_of, identify, list_inbox
from medda.workflows.serve.ledger import Ledger, Past
from medda.workflows.serve.outbox import Outbox
from medda.workflows.serve.pacs import Pacs

if TYPE_CHECKING:
    from medda.workflows.serve.answers import Answerer

SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 30
SECONDS_OF_A_TURN = 2
"""Of answering, before the inbox is listed again and results are sent."""
FILES_OF_A_CALL = 40
MOST_CRASHES = 5
LATE = "These images came after the study's result, and are not part of it."

log = logging.getLogger(__name__)


class Served(NamedTuple):
    """What one start of the service did."""

    answered: int
    set_aside: int


@takes_objects()
def serve(
    model: str | Path,
    *,
    inbox: str | Path,
    outbox: str | Path,
    send: str | None = None,
    ae_title: str = "MEDDA",
    wait: float = 10,
    once: bool = False,
    site: str | None = None,
    device: str = "auto",
    any_image: bool = False,
) -> Served:
    """Answer each DICOM study in `inbox` once none of its files has changed for `wait` seconds.

    Results go to `outbox`, and with `send="AET@HOST:PORT"` to that archive too. It runs until it is
    interrupted, or with `once` until what lies in the inbox is dealt with.
    """
    source, folder = _folders(inbox, outbox)
    if not 0 <= wait < float("inf"):
        raise InputError(f"--wait must be a number of seconds, not {wait}.")
    pacs = None if send is None else Pacs(send, ae_title)
    saved = SavedModel.open(model, site, device)
    saved.warn_if_unscreened(any_image=any_image)

    from medda.workflows.serve.answers import Answerer  # Loads torch.

    loaded = saved.load()
    digest = loaded.card.weights_sha256 or sha256_of(saved.folder / WEIGHTS_FILE)
    named = replace(loaded, card=loaded.card.model_copy(update={"weights_sha256": digest}))
    answerer = Answerer(named, any_image)
    private = folder / Outbox.PRIVATE
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        sole_writer(folder, private / "lock"),
        closing(Ledger(private / "ledger.db")) as ledger,
        _half_the_cores(),
    ):
        results = Outbox(folder, answerer.log_columns)
        results.require_own_log()
        answerer.rehearse(private / "rehearsal")
        log.info("Watching %s with model %s.", source, digest[:16])
        service = _Service(source, wait, answerer, ledger, results, pacs)
        service.run(once)
        if pacs and (unsent := ledger.count_unsent()):
            raise MeddaError(
                f"{unsent:,} files are not yet stored in {pacs.name}. The next start sends them."
            )
        return Served(service.done["answered"], service.done["set aside"])


def _folders(inbox: str | Path, outbox: str | Path) -> tuple[Path, Path]:
    source, folder = (Path(place).expanduser().resolve() for place in (inbox, outbox))
    if not source.is_dir():
        raise InputError(f"{source} is not a folder. Create the inbox, or correct --inbox.")
    if folder.is_relative_to(source):
        raise InputError(f"The outbox {folder} lies in the inbox. Give each a folder of its own.")
    return source, folder


@contextmanager
def _half_the_cores() -> Iterator[None]:
    """torch's threads wait for each other, so one that shares a core with the router stalls all."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // 2))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass
class _Retries:
    """A trouble that may pass: it is told when it starts and ends, and tried ever less often."""

    subject: str
    pause: float = 0
    due: float = 0

    def failed(self, error: Exception) -> None:
        if not self.pause:
            log.warning("%s: %s. Nothing is lost; trying again.", self.subject, error)
        self.pause = min(max(1, 2 * self.pause), LONGEST_PAUSE)
        self.due = time.monotonic() + self.pause

    def succeeded(self) -> None:
        if self.pause:
            log.info("%s: no longer.", self.subject)
        self.pause = 0


@dataclass
class _Service:
    inbox: Path
    wait: float
    answerer: "Answerer"
    ledger: Ledger
    outbox: Outbox
    pacs: Pacs | None
    done: Counter[str] = field(default_factory=Counter)
    _disk: _Retries = field(default_factory=lambda: _Retries("A folder cannot be used"))
    _network: _Retries = field(default_factory=lambda: _Retries("The archive is out of reach"))
    _in_hand: set[str] = field(default_factory=set)
    """Studies that this process began, so that a full disk does not count as their crash."""

    def run(self, once: bool) -> None:
        while True:
            try:
                pause = self._take_turn()
                if once and pause and not self.ledger.has_waiting_files():
                    return
                self._disk.succeeded()
            except (OSError, sqlite3.OperationalError) as error:
                if once:
                    raise MeddaError(f"{self._disk.subject}: {error}. Nothing is lost.") from error
                self._disk.failed(error)
                pause = self._disk.pause
            time.sleep(pause)

    def _take_turn(self) -> float:
        """Returns how long to rest: not at all after any work, and longer for a large inbox."""
        self._publish()
        listed_at, began = time.time(), time.monotonic()
        versions = list_inbox(self.inbox)
        listing = time.monotonic() - began
        self.ledger.update_files(versions, identify)
        studies = self.ledger.quiet_studies(since=listed_at - self.wait)
        deadline = time.monotonic() + max(SECONDS_OF_A_TURN, 10 * listing)
        for study in studies:
            self._deal_with(study)
            self._publish()
            if time.monotonic() > deadline:
                break
        has_sent = self._send()
        return 0 if studies or has_sent else min(max(SHORTEST_PAUSE, 20 * listing), LONGEST_PAUSE)

    def _deal_with(self, study: str) -> None:
        images, past = self.ledger.images_of(study), self.ledger.past_of(study)
        if past.is_answered:
            answered = set(past.basis.split("\n"))
            if late := [image.file for image in images if image.instance not in answered]:
                self.outbox.explain(study, LATE, late)
                log.warning("%s: %s", study, LATE)
        if past.is_answered or not images or past.basis == _versions(images):
            self.ledger.settle(study, past)
        else:
            self._answer(study, images, past)

    def _answer(self, study: str, images: list[Arrival], past: Past) -> None:
        began, refs = time.monotonic(), cases_of(images)
        if study not in self._in_hand:
            past = past._replace(crashes=past.crashes + 1)  # Until it is settled.
            self.ledger.remember(study, past)
            self._in_hand.add(study)
        if past.crashes > MOST_CRASHES:
            answer = self.answerer.refuse(refs, f"the service died on it {MOST_CRASHES} times")
        else:
            answer = self.answerer.answer(refs)
        line = self.outbox.log_line(answer.row)
        if answer.objects:
            self.outbox.draft(study, answer.objects)
            to_send = [f"{study}/{name}" for name in answer.objects if self.pacs]
            basis = "\n".join(image.instance for image in images)
            self.ledger.settle(study, Past(True, basis), line, to_send)
            log.info("%s: answered in %.2f s.", study, time.monotonic() - began)
        else:
            reason = f"No result, because {answer.row['reason']}."
            self.outbox.explain(study, reason, [image.file for image in images])
            self.ledger.settle(study, Past(False, _versions(images)), line)
            log.warning("%s: %s", study, reason)
        self._in_hand.remove(study)
        self.done["answered" if answer.objects else "set aside"] += 1

    def _publish(self) -> None:
        for study, line in self.ledger.unpublished():
            self.outbox.publish(study, line, self.ledger.past_of(study).is_answered)
            self.ledger.mark_published(study)

    def _send(self) -> bool:
        """Whether anything was tried. A file that is sent again keeps its UID, and so is one."""
        if self.pacs is None or time.monotonic() < self._network.due:
            return False
        if not (names := self.ledger.due_to_send(FILES_OF_A_CALL)):
            return False
        finished = []
        try:
            with self.pacs.storing() as store:
                self._network.succeeded()
                for name in names:
                    if not (file := self.outbox.results / name).exists():
                        log.warning("%s was removed before it could be sent.", file)
                    elif refusal := store(file):
                        log.warning("%s is not stored: %s. Trying again later.", name, refusal)
                        self.ledger.postpone(name)
                        continue
                    finished.append(name)
        except ConnectionError as error:
            self._network.failed(error)
        self.ledger.mark_sent(finished)
        return True


def _versions(images: list[Arrival]) -> str:
    return hashlib.sha256(repr(images).encode()).hexdigest()
