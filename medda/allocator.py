"""A setting of the C allocator. It affects the whole process, so only medda's own ones make it."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4
KEPT_BYTES = 2**31 - 1
LARGEST_REUSED_BLOCK = 2**28
THREAD_HEAP_BYTES = 2**26
"""A thread's empty heap is handed back whatever the trim threshold, unless the pad is as large."""


def reuse_freed_memory() -> None:
    """Keep glibc from handing back activations and decoded images, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_TOP_PAD, THREAD_HEAP_BYTES)
        if not libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK):  # Too high before glibc 2.35.
            libc.mallopt(M_MMAP_MAX, 0)
