"""The one path from a file to the samples that a network sees, run on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medda.data.pixels import THUMBNAIL_SIDE
from medda.imaging.planes import luma, resize_square, widen_faint
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef
from medda.imaging.scan import UnreadableImageError
from medda.imaging.settings import Preprocessing
from medda.imaging.volumes import choose_slices

if TYPE_CHECKING:
    import torch

    from medda.scanner.virtual import VirtualScanner

_MOST_THREADS = 16
_MOST_FILE_BYTES_AT_ONCE = 2**28  # Keeps many large volumes from being in memory together.
_HEADROOM = 1.5  # A JPEG is decoded this much larger than needed, to leave room for crops.


class Prepared(NamedTuple):
    content: np.ndarray
    """The bytes of the thumbnail, then of the slices."""
    slices: int
    original_shape: tuple[int, int]
    digest: str


class Preparation:
    """Decode, choose slices, apply the scanner, run the pipeline, quantise."""

    def __init__(self, settings: Preprocessing, scanner: "VirtualScanner | None") -> None:
        self._settings, self._scanner = settings, scanner

    def of_all(self, refs: Iterable[ImageRef]) -> Iterator[Prepared | UnreadableImageError]:
        """The outcome for each ref, in order, with a bounded number in progress."""
        refs = iter(refs)
        # This thread works alone until a file proves readable: only then is MONAI imported.
        for ref in refs:
            yield (outcome := self.of(ref))
            if isinstance(outcome, Prepared):
                break
        threads = min(_usable_cores(), _MOST_THREADS)
        pending: deque[tuple[Future[Prepared | UnreadableImageError], int]] = deque()
        pending_bytes = 0
        with ThreadPoolExecutor(threads) as pool:
            for ref in refs:
                size = _file_bytes(ref)
                while pending and (
                    len(pending) >= 4 * threads or pending_bytes + size > _MOST_FILE_BYTES_AT_ONCE
                ):
                    future, finished_bytes = pending.popleft()
                    pending_bytes -= finished_bytes
                    yield future.result()
                pending.append((pool.submit(self.of, ref), size))
                pending_bytes += size
            yield from (future.result() for future, _ in pending)

    def of(self, ref: ImageRef) -> Prepared | UnreadableImageError:
        settings = self._settings
        # A scanner's noise and blur are defined on the full-size image.
        least_side = None if self._scanner else round(_HEADROOM * settings.image_size)
        try:
            scan = read_scan(ref, volume_index=settings.volume_index, least_side=least_side)
        except UnreadableImageError as error:
            return UnreadableImageError(error.name, error.reason)  # Its traceback holds pixels.
        slices = choose_slices(scan.pixels, settings.slices, settings.slice_span)
        if self._scanner:
            slices = self._scanner(widen_faint(slices), scan.digest)
        parts = [_thumbnail(scan.pixels), *(self._pipeline(image).numpy() for image in slices)]
        content = np.concatenate([_quantise(part) for part in parts], axis=None)
        return Prepared(content, len(slices), scan.original_shape, scan.digest)

    @cached_property
    def _pipeline(self) -> Callable[[np.ndarray], "torch.Tensor"]:
        from medda.imaging.pipelines import pipeline_for

        return pipeline_for(self._settings)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    [middle] = choose_slices(pixels, most=1, span=1)
    return widen_faint(resize_square(luma(middle)[None], THUMBNAIL_SIDE))


def _quantise(image: np.ndarray) -> np.ndarray:
    levels = image * 255
    return np.rint(levels, out=levels).astype(np.uint8)


def _file_bytes(ref: ImageRef) -> int:
    """Roughly what decoding a case will hold. An archive's entries are small, whatever its size."""
    with suppress(OSError, ValueError):
        if ref.files[0].suffix.lower() != ".npz":
            return sum(path.stat().st_size for path in ref.files)
    return 0


def _usable_cores() -> int:
    """Those of a Slurm allocation or a container's CPU set, where the system tells."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
