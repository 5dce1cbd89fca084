"""From files to the samples that a network sees: through the cache, or streamed past it.

Decoders are imported only when a file has to be decoded.
"""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, islice
from operator import attrgetter
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from medda.array_store import ArrayStore, Entry, StoredArray
from medda.cores import allowed_cores, in_threads
from medda.errors import InputError, some_of
from medda.files import cache_folder
from medda.imaging.refs import ImageRef, file_bytes
from medda.imaging.scan import (
    DecodingError,
    Scan,
    UnreadableImageError,
    choose_slices,
    luma,
    quantise,
    resize_square,
    widen_faint,
)
from medda.imaging.settings import Preprocessing
from medda.imaging.steps import prepare, steps_for
from medda.progress import track

if TYPE_CHECKING:
    from medda.scanner.virtual import VirtualScanner

Wanted = Literal["all", "samples", "identity"]
"""Of a case. Its identity is its digest and its thumbnail. What is not wanted may be left out."""

THUMBNAIL_SIDE = 64
CHUNK_BYTES = 2**25
CHUNK_CASES_PER_CORE = 64

_THUMBNAIL_BYTES = THUMBNAIL_SIDE**2
_MOST_LISTED = 100
_PEEKED = 5
_FEW_PIXELS = 2**17  # Threads that decode such images mostly wait for the interpreter.
_HEADROOM = 1.5  # A JPEG is decoded this much larger than needed, to leave room for crops.


class PreparedCase(NamedTuple):
    content: np.ndarray | StoredArray
    """The bytes of the thumbnail, of the slices, and of the thumbnails of a bag's other members,
    in memory or in the cache."""
    preparation: str
    """Identifies the preprocessing and the scanner."""
    digest: str
    slices: int
    rows: int
    columns: int
    """With `rows`, the size of the original."""


class MemberThumbnails(NamedTuple):
    """One for each member of each bag, since a copy of any of them is a leak."""

    read: Callable[[np.ndarray], np.ndarray]
    """From positions to those × 64 × 64."""
    case_of: np.ndarray


class Pixels:
    """uint8 samples, each one slice of a case. Only `take` and `thumbnails` read any pixels."""

    def __init__(
        self,
        cases: Iterable[PreparedCase],
        sample_shape: tuple[int, int, int],
        has_16_bits: bool = False,
    ) -> None:
        self._cases = list(cases)
        self.has_16_bits = has_16_bits
        """For an imported model whose makers did not round. `take` then gives fractions of 255."""
        self.sample_shape = sample_shape
        """Channels, rows and columns."""
        slices = np.array([case.slices for case in self._cases], np.int64)
        self.case_of = np.repeat(np.arange(len(slices)), slices)
        """The case of each sample, ascending."""
        self._first_sample = np.cumsum(slices) - slices

    def __len__(self) -> int:
        return len(self.case_of)

    @property
    def case_count(self) -> int:
        return len(self._cases)

    def take(self, sample_indices: ArrayLike) -> np.ndarray:
        """A new array of samples × channels × rows × columns."""
        samples = _positions(sample_indices, len(self))
        cases = self.case_of[samples]
        within = _THUMBNAIL_BYTES + (samples - self._first_sample[cases]) * self._sample_bytes
        rows = self._gather(cases, within, self._sample_bytes)
        levels = rows.view(np.uint16) / np.float32(257) if self.has_16_bits else rows
        return levels.reshape(len(samples), *self.sample_shape)

    def select(self, case_indices: ArrayLike) -> "Pixels":
        """Some of the cases, in the order given or by a mask. No pixels are copied."""
        chosen = _positions(case_indices, self.case_count)
        return Pixels(
            (self._cases[index] for index in chosen.tolist()), self.sample_shape, self.has_16_bits
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Pixels"]) -> "Pixels":
        shapes = {part.sample_shape for part in parts}
        if len(shapes) != 1:
            raise ValueError(f"Only pixels of one shape can be joined, not {sorted(shapes)}.")
        return cls(
            (case for part in parts for case in part._cases), shapes.pop(), parts[0].has_16_bits
        )

    @cached_property
    def digests(self) -> list[str]:
        """Of each case's content, whatever its path, the preprocessing or the scanner."""
        return [case.digest for case in self._cases]

    @cached_property
    def keys(self) -> list[str]:
        """Cases with equal keys have equal samples."""
        return [case.digest + case.preparation for case in self._cases]

    @cached_property
    def fingerprint(self) -> str:
        """One digest of all the samples, in order."""
        return hashlib.sha256(" ".join(self.keys).encode()).hexdigest()

    @cached_property
    def original_shapes(self) -> np.ndarray:
        """Cases × 2: rows and columns as decoded."""
        shapes = [(case.rows, case.columns) for case in self._cases]
        return np.array(shapes, np.int64).reshape(-1, 2)

    def thumbnails(self, case_indices: ArrayLike) -> np.ndarray:
        """Cases × 64 × 64 in grey, before any scanner or pipeline; of a volume, its middle."""
        cases = _positions(case_indices, self.case_count)
        gathered = self._gather(cases, np.zeros_like(cases), _THUMBNAIL_BYTES)
        return gathered.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def member_thumbnails(self) -> MemberThumbnails:
        places = []
        for index, case in enumerate(self._cases):
            others = _THUMBNAIL_BYTES + case.slices * self._sample_bytes
            starts = (0, *range(others, len(case.content[:]), _THUMBNAIL_BYTES))
            places += [(index, start) for start in starts]
        case_of, within = np.array(places, np.int64).reshape(-1, 2).T

        def read(positions: np.ndarray) -> np.ndarray:
            gathered = self._gather(case_of[positions], within[positions], _THUMBNAIL_BYTES)
            return gathered.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

        return MemberThumbnails(read, case_of)

    @property
    def _sample_bytes(self) -> int:
        return math.prod(self.sample_shape) * (2 if self.has_16_bits else 1)

    def _gather(self, cases: np.ndarray, within: np.ndarray, length: int) -> np.ndarray:
        gathered = np.empty((len(cases), length), np.uint8)
        for row, (index, skip) in enumerate(zip(cases.tolist(), within.tolist(), strict=True)):
            gathered[row] = self._cases[index].content[skip : skip + length]
        return gathered


def load_pixels(
    refs: Sequence[ImageRef],
    preprocessing: Preprocessing,
    scanner: "VirtualScanner | None" = None,
    wanted: Wanted = "all",
) -> tuple[Pixels, dict[int, str]]:
    """The pixels of the readable refs, in order, and why each other position is unreadable."""
    preparation = _Preparation(preprocessing, scanner, wanted)
    resolve = cache(os.path.realpath)
    keys = [_identity(ref, resolve) for ref in refs]
    ref_of = dict(zip(keys, refs, strict=True))
    reasons: dict[str, str] = {}

    def entries_of(missing: list[str]) -> Iterator[Entry | None]:
        for key, case in zip(
            missing, preparation.of_all(map(ref_of.__getitem__, missing)), strict=True
        ):
            if isinstance(case, str):
                reasons[key] = case
                yield None
            else:
                yield case.content[:], (case.digest, case.slices, case.rows, case.columns)

    name = preparation.key if wanted == "all" else f"{preparation.key}-{wanted}"
    stored = ArrayStore(cache_folder("pixels"), name).fetch(keys, entries_of, "Reading images")
    entries = (stored[key] for key in keys if key not in reasons)
    cases = (PreparedCase(content, preparation.key, *facts) for content, facts in entries)
    unreadable = {position: reasons[key] for position, key in enumerate(keys) if key in reasons}
    return Pixels(cases, preparation.sample_shape, preparation.has_16_bits), unreadable


def settled_for(refs: Sequence[ImageRef], preprocessing: Preprocessing) -> Preprocessing:
    """With `whole_volume` on if it is implied, or is open and most of a few refs are volumes."""
    if (is_whole := preprocessing.stated_wholeness) is None:
        few = refs[:: math.ceil(len(refs) / _PEEKED)]
        members = [member for ref in few for member in ref.members or (ref,)]
        pixels, _ = load_pixels(members, preprocessing)
        is_whole = 2 * int((np.bincount(pixels.case_of) > 1).sum()) > pixels.case_count
    return preprocessing.model_copy(update={"whole_volume": True}) if is_whole else preprocessing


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
    for chunk in stream_readable(refs, preprocessing, unreadable, scanner):
        if not unreadable:
            yield chunk
    _refuse(refs, unreadable)


def stream_readable(
    refs: Sequence[ImageRef],
    preprocessing: Preprocessing,
    unreadable: dict[int, str],
    scanner: "VirtualScanner | None" = None,
    wanted: Wanted = "all",
) -> Iterator[Pixels]:
    """Chunks of the readable refs, in order. `unreadable` gains why each other position is not.

    Decoding begins at once, and goes on while the caller gets ready for the first chunk.
    """
    preparation = _Preparation(preprocessing, scanner, wanted)
    prepared = preparation.of_all(refs)
    begun = list(islice(prepared, 2))  # The second starts the threads.

    def chunks() -> Iterator[Pixels]:
        chunk: list[PreparedCase] = []
        chunk_bytes = 0
        cases = track(chain(begun, prepared), "Reading images", total=len(refs))
        for position, case in enumerate(cases):
            if isinstance(case, str):
                unreadable[position] = case
                continue
            chunk.append(case)
            chunk_bytes += case.content[:].nbytes
            if chunk_bytes >= CHUNK_BYTES or len(chunk) == CHUNK_CASES_PER_CORE * allowed_cores():
                yield Pixels(chunk, preparation.sample_shape, preparation.has_16_bits)
                chunk, chunk_bytes = [], 0
        if chunk:
            yield Pixels(chunk, preparation.sample_shape, preparation.has_16_bits)

    return chunks()


class _Preparation:
    """Decode, choose slices, apply the scanner, run the pipeline, quantise: on all cores."""

    def __init__(
        self, settings: Preprocessing, scanner: "VirtualScanner | None", wanted: Wanted
    ) -> None:
        self._settings, self._scanner, self._steps = settings, scanner, steps_for(settings)
        self._wanted = wanted
        self.sample_shape = settings.channels, settings.image_size, settings.image_size
        self.has_16_bits = bool(settings.own and settings.own.is_unrounded)
        # Run records hold fingerprints that are made of this, so its text never changes.
        stated = settings.model_copy(update={"whole_volume": settings.whole_volume or None})
        text = stated.model_dump_json(exclude=None if settings.binning else {"binning"})
        self.key = _short_digest(f"1 {text} {scanner and scanner.key}")

    def of_all(self, refs: Iterable[ImageRef]) -> Iterator[PreparedCase | str]:
        """Each ref's case, or why it is unreadable, in order.

        Up to a chunk is prepared ahead, so that decoding goes on while the last one is scored.
        """
        refs = iter(refs)
        # This thread works alone until a file proves readable: only then are the decoders loaded.
        for ref in refs:
            yield (first := self._of(ref))
            if isinstance(first, PreparedCase):
                is_small = first.rows * first.columns * max(1, first.slices) < _FEW_PIXELS
                cores, fitting = allowed_cores(), CHUNK_BYTES // first.content[:].nbytes
                threads = max(1, cores // 2) if is_small else cores
                ahead = min(fitting, CHUNK_CASES_PER_CORE * cores)
                yield from in_threads(self._of, refs, file_bytes, threads=threads, ahead=ahead)

    def _of(self, ref: ImageRef) -> PreparedCase | str:
        try:
            if self._settings.sequences:
                return self._prepared(self._sequences(ref), self._wanted)
            if not ref.members:
                return self._prepared([self._read(ref)], self._wanted)
            return _bag_of([self._prepared([self._read(one)]) for one in ref.members])
        except UnreadableImageError as error:
            member = f"in {PurePath(error.name).name}, " if ref.members else ""
            return member + error.reason
        except DecodingError as error:
            return str(error)

    def _sequences(self, ref: ImageRef) -> list[Scan]:
        from medda.imaging.sequences import find_sequences

        settings = self._settings
        if not settings.numbers_its_sequences:
            return [self._read(member) for member in find_sequences(ref, settings.sequences)]
        scans = [self._read(ref, int(number)) for number in settings.sequences]
        if scans[1:] and len({scan.digest for scan in scans}) == 1:
            raise DecodingError("it holds one volume, and preprocessing.sequences asks for several")
        return scans

    def _read(self, ref: ImageRef, volume_index: int | None = None) -> Scan:
        from medda.imaging.reading import read_scan

        settings = self._settings
        # A scanner's noise and blur are defined on the full-size image, as are a user's own steps.
        is_full_size = self._scanner or settings.own
        return read_scan(
            ref,
            volume_index=settings.volume_index if volume_index is None else volume_index,
            least_side=None if is_full_size else round(_HEADROOM * settings.image_size),
            physical=bool(settings.stated_wholeness),
        )

    def _prepared(self, sequences: Sequence[Scan], wanted: Wanted = "all") -> PreparedCase:
        """Of one image or volume, which may have been taken in several sequences."""
        first, digest, thumbnail = sequences[0], "", np.zeros(_THUMBNAIL_BYTES, np.uint8)
        if wanted != "samples" or self._scanner:
            digest = _joined([scan.digest for scan in sequences])
            thumbnail = quantise(_thumbnail(first.pixels))
        depth = np.uint16 if self.has_16_bits else np.uint8
        images = () if wanted == "identity" else self._samples(sequences, digest)
        samples = [quantise(one, depth).view(np.uint8) for one in images]
        content = np.concatenate([thumbnail, *samples], axis=None)
        return PreparedCase(content, self.key, digest, len(samples), *first.original_shape)

    def _samples(self, sequences: Sequence[Scan], digest: str) -> Iterable[np.ndarray]:
        def scanned(slices: np.ndarray) -> np.ndarray:
            return self._scanner(widen_faint(slices), digest) if self._scanner else slices

        settings, scan = self._settings, sequences[0]
        most, span = settings.slices, settings.slice_span
        if settings.stated_wholeness:
            from medda.imaging.volumes import is_cross_sectional, prepare_volume

            if is_cross_sectional(scan, settings):
                return prepare_volume(sequences, settings, scanned)
            most, span = settings.most_slices, 1
        slices = scanned(choose_slices(scan.pixels, most, span))
        return (prepare(image, self._steps) for image in slices)


def _bag_of(members: Sequence[PreparedCase]) -> PreparedCase:
    """In the order of their content, so that nothing depends on a path. A copy counts once."""
    first, *others = ordered = sorted(
        {one.digest: one for one in members}.values(), key=attrgetter("digest")
    )
    if not others:
        return first
    slices = [one.content[_THUMBNAIL_BYTES:] for one in others]
    thumbnails = [one.content[:_THUMBNAIL_BYTES] for one in others]
    return first._replace(
        content=np.concatenate([first.content[:], *slices, *thumbnails]),
        digest=_joined([one.digest for one in ordered]),
        slices=sum(one.slices for one in ordered),
    )


def _joined(digests: Sequence[str]) -> str:
    return _short_digest(" ".join(digests)) if digests[1:] else digests[0]


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    [middle] = choose_slices(pixels, most=1, span=1)
    return widen_faint(resize_square(luma(middle)[None], THUMBNAIL_SIDE))


def _identity(ref: ImageRef, resolve: Callable[[str], str]) -> str:
    """Changes whenever a file does: ctime moves even if a tool restores the size and mtime."""
    facts: list[object] = [ref.item, *(member.item for member in ref.members)]
    for path in ref.all_files:
        # Resolving a path is most of a warm read, so each folder is resolved only once.
        is_link = os.path.islink(path)  # noqa: PTH114 - Path's raises in a closed folder
        folder, name = os.path.split(os.path.realpath(path) if is_link else path)
        facts += resolve(folder), name
        try:
            status = path.stat()
            facts += status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except OSError:
            facts.append("missing")
    return _short_digest(repr(facts))


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _refuse(refs: Sequence[ImageRef], unreadable: Mapping[int, str]) -> None:
    if unreadable:
        lines = [f"{refs[position].name}: {reason}" for position, reason in unreadable.items()]
        listing = some_of(lines, _MOST_LISTED, "\n  ")
        raise InputError(
            f"{len(lines):,} of {len(refs):,} images cannot be read. Repair or remove them:\n"
            f"  {listing}"
        )


def _positions(indices: ArrayLike, count: int) -> np.ndarray:
    """Indices as NumPy reads them, made plain: no mask and no counting from the end."""
    if (given := np.asarray(indices)).dtype == bool:
        return np.arange(count)[given]
    positions = given.astype(np.int64)
    if ((positions < -count) | (positions >= count)).any():
        raise IndexError(f"An index is out of range for {count} items.")
    return np.where(positions < 0, positions + count, positions)
