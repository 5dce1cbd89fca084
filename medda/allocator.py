"""A setting of the C allocator. It affects the whole process, so only medda's own ones make it."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEPT_BYTES = 2**31 - 1
LARGEST_REUSED_BLOCK = 2**28


def reuse_freed_memory() -> None:
    """Keep glibc from handing back a step's activations, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        if not libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK):  # Too high before glibc 2.35.
            libc.mallopt(M_MMAP_MAX, 0)
