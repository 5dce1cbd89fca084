"""Decode each file once: preprocessed pixels are kept on disk and mapped into memory.

Decoders and MONAI are imported only when a file has to be decoded.
"""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock, Timeout

from medda.data.cache_shards import CLEARED_IN_USE, look_up, write_shards
from medda.data.pixels import InMemory, Pixels, StoredCase
from medda.errors import InputError, MeddaError, some_of
from medda.files import cache_folder, cache_is_unusable
from medda.imaging.refs import ImageRef
from medda.imaging.scan import UnreadableImageError
from medda.imaging.settings import Preprocessing
from medda.models.cache_version import CACHE_VERSION
from medda.progress import track

if TYPE_CHECKING:
    from medda.data.pixels_preparation import Prepared
    from medda.scanner.virtual import VirtualScanner

CHUNK_BYTES = 2**25
_MOST_LISTED = 100

Key = TypeVar("Key")

log = logging.getLogger(__name__)


def load_pixels(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, scanner: "VirtualScanner | None" = None
) -> tuple[Pixels, dict[int, str]]:
    """The pixels of the readable refs, in order, and why each other position is unreadable."""
    treatment = _treatment(preprocessing, scanner)
    folder = cache_folder("pixels") / f"{treatment}-{CACHE_VERSION}"
    identities = [_identity(ref) for ref in refs]
    wanted = dict(zip(identities, refs, strict=True))
    stored = look_up(folder, wanted, treatment)
    reasons: dict[str, str] = {}
    if len(stored) < len(wanted):
        with _writing_to(folder):
            stored = look_up(folder, wanted, treatment)  # Another run may have just decoded them.
            missing = {identity: ref for identity, ref in wanted.items() if identity not in stored}
            if missing:
                write_shards(folder, _decode(missing, preprocessing, scanner, reasons))
                stored = look_up(folder, wanted, treatment)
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
    unreadable: dict[int, str] = {}
    cases = _decode(dict(enumerate(refs)), preprocessing, scanner, unreadable)
    for chunk in _chunks((case for _, case in cases if not unreadable), preprocessing, scanner):
        if not unreadable:
            yield chunk
    _refuse(refs, unreadable)


def stream_readable(
    refs: Sequence[ImageRef], preprocessing: Preprocessing, unreadable: dict[int, str]
) -> Iterator[Pixels]:
    """Chunks of the readable refs, in order. `unreadable` gains why each other position is not."""
    cases = _decode(dict(enumerate(refs)), preprocessing, None, unreadable)
    return _chunks((case for _, case in cases), preprocessing, None)


def _chunks(
    cases: Iterable["Prepared"], preprocessing: Preprocessing, scanner: "VirtualScanner | None"
) -> Iterator[Pixels]:
    treatment, shape = _treatment(preprocessing, scanner), _sample_shape(preprocessing)
    chunk: list[StoredCase] = []
    chunk_bytes = 0
    for case in cases:
        store = InMemory(case.content)
        chunk.append(StoredCase(store, 0, case.slices, case.original_shape, case.digest, treatment))
        chunk_bytes += case.content.nbytes
        if chunk_bytes >= CHUNK_BYTES:
            yield Pixels(chunk, shape)
            chunk, chunk_bytes = [], 0
    if chunk:
        yield Pixels(chunk, shape)


def _decode(
    refs: Mapping[Key, ImageRef],
    preprocessing: Preprocessing,
    scanner: "VirtualScanner | None",
    reasons: dict[Key, str],
) -> Iterator[tuple[Key, "Prepared"]]:
    """Yield the readable cases by their keys, and note the others in `reasons`."""
    from medda.data.pixels_preparation import Preparation

    outcomes = Preparation(preprocessing, scanner).of_all(refs.values())
    for key, outcome in zip(refs, track(outcomes, "Reading images", total=len(refs)), strict=True):
        if isinstance(outcome, UnreadableImageError):
            reasons[key] = outcome.reason
        else:
            yield key, outcome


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
    for path in ref.all_files:
        facts.append(os.path.realpath(path))
        try:
            status = path.stat()
            facts += status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except OSError:
            facts.append("missing")
    return _short_digest(repr(facts))


def _treatment(preprocessing: Preprocessing, scanner: "VirtualScanner | None") -> str:
    """Run records hold fingerprints that are made of this, so its text never changes."""
    return _short_digest(f"1 {preprocessing.model_dump_json()} {scanner and scanner.key}")


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _sample_shape(preprocessing: Preprocessing) -> tuple[int, int, int]:
    return preprocessing.channels, preprocessing.image_size, preprocessing.image_size
