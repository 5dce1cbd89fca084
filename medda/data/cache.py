"""Decode each file once: preprocessed pixels are kept on disk and mapped into memory.

Decoders and MONAI are imported only when a file has to be decoded.
"""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from medda.data.cache_shards import CLEARED_IN_USE, look_up, write_shards
from medda.data.pixels import InMemory, Pixels, StoredCase
from medda.errors import InputError, MeddaError, some_of
from medda.files import cache_folder, cache_is_unusable
from medda.imaging.refs import ImageRef
from medda.imaging.scan import UnreadableImageError
from medda.imaging.settings import Preprocessing
from medda.progress import track

if TYPE_CHECKING:
    from medda.data.pixels_preparation import Prepared
    from medda.scanner.virtual import VirtualScanner

VERSION = 1
"""Raise this whenever a change to decoding, a pipeline or the shards alters what is stored."""
CHUNK_BYTES = 2**25
_MOST_LISTED = 100

log = logging.getLogger(__name__)


def load_pixels(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, scanner: "VirtualScanner | None" = None
) -> tuple[Pixels, dict[int, str]]:
    """The pixels of the readable refs, in order, and why each other position is unreadable."""
    folder = cache_folder("pixels") / _treatment(preprocessing, scanner)
    identities = [_identity(ref) for ref in refs]
    wanted = dict(zip(identities, refs, strict=True))
    stored = look_up(folder, wanted)
    reasons: dict[str, str] = {}
    if len(stored) < len(wanted):
        with _writing_to(folder):
            stored = look_up(folder, wanted)  # Another run may have just decoded them.
            missing = {identity: ref for identity, ref in wanted.items() if identity not in stored}
            if missing:
                write_shards(folder, _decode(missing, preprocessing, scanner, reasons))
                stored = look_up(folder, wanted)
    if len(stored) + len(reasons) < len(wanted):
        raise MeddaError(CLEARED_IN_USE)
    readable = (stored[identity] for identity in identities if identity not in reasons)
    unreadable = {at: reasons[name] for at, name in enumerate(identities) if name in reasons}
    return Pixels(readable, _sample_shape(preprocessing)), unreadable


def require_pixels(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, scanner: "VirtualScanner | None" = None
) -> Pixels:
    """The pixels of all the refs, or one `InputError` that lists the unreadable."""
    pixels, unreadable = load_pixels(refs, preprocessing, scanner)
    _refuse(refs, unreadable)
    return pixels


def stream_pixels(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, scanner: "VirtualScanner | None" = None
) -> Iterator[Pixels]:
    """The same pixels as `require_pixels`, a chunk at a time, with nothing written to disk.

    After an unreadable file no more is yielded, so chunks always line up with `refs`. The rest
    are still checked, and one `InputError` lists all the unreadable.
    """
    treatment, shape = _treatment(preprocessing, scanner), _sample_shape(preprocessing)
    chunk: list[StoredCase] = []
    chunk_bytes = 0
    unreadable = {}
    for position, case in enumerate(_prepare(refs, preprocessing, scanner)):
        if isinstance(case, UnreadableImageError):
            unreadable[position] = case.reason
        elif not unreadable:
            store = InMemory(case.content)
            chunk.append(
                StoredCase(store, 0, case.slices, case.original_shape, case.digest, treatment)
            )
            chunk_bytes += case.content.nbytes
            if chunk_bytes >= CHUNK_BYTES:
                yield Pixels(chunk, shape)
                chunk, chunk_bytes = [], 0
    _refuse(refs, unreadable)
    if chunk:
        yield Pixels(chunk, shape)


def _prepare(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, scanner: "VirtualScanner | None"
) -> Iterator["Prepared | UnreadableImageError"]:
    from medda.data.pixels_preparation import Preparation

    outcomes = Preparation(preprocessing, scanner).of_all(refs)
    return track(outcomes, "Reading images", total=len(refs))


def _decode(
    refs: Mapping[str, ImageRef],
    preprocessing: Preprocessing,
    scanner: "VirtualScanner | None",
    reasons: dict[str, str],
) -> Iterator[tuple[str, "Prepared"]]:
    """Yield the readable cases by identity, and note the others in `reasons`."""
    outcomes = _prepare(list(refs.values()), preprocessing, scanner)
    for identity, outcome in zip(refs, outcomes, strict=True):
        if isinstance(outcome, UnreadableImageError):
            reasons[identity] = outcome.reason
        else:
            yield identity, outcome


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    """Be the only writer. The system releases the lock if the process dies."""
    lock = FileLock(folder / "lock", mode=0o600)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.info("Waiting for another run that is filling the image cache.")
            lock.acquire()
        yield
    except FileNotFoundError as error:
        raise MeddaError(CLEARED_IN_USE) from error
    except OSError as error:
        raise cache_is_unusable(folder.parent, error) from error
    finally:
        lock.release()


def _refuse(refs: Sequence[ImageRef], unreadable: Mapping[int, str]) -> None:
    if unreadable:
        lines = [f"{refs[position].name}: {reason}" for position, reason in unreadable.items()]
        listing = some_of(lines, _MOST_LISTED, "\n  ")
        raise InputError(
            f"{len(lines):,} of {len(refs):,} images cannot be read. Repair or remove them:\n"
            f"  {listing}"
        )


def _identity(ref: ImageRef) -> str:
    """Changes whenever a file does: ctime moves even if a tool restores the size and mtime."""
    facts: list[object] = [ref.item]
    for path in ref.files:
        facts.append(os.path.realpath(path))
        try:
            status = path.stat()
            facts += status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except OSError:
            facts.append("missing")
    return _short_digest(repr(facts))


def _treatment(preprocessing: Preprocessing, scanner: "VirtualScanner | None") -> str:
    return _short_digest(f"{VERSION} {preprocessing.model_dump_json()} {scanner and scanner.key}")


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _sample_shape(preprocessing: Preprocessing) -> tuple[int, int, int]:
    return preprocessing.channels, preprocessing.image_size, preprocessing.image_size
