"""How much of the processor medda takes, on a machine that may have other work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

USUAL_THREADS = 4  # Each may hold a photograph at its full size.
MOST_THREADS = 16
MOST_BYTES_AT_ONCE = 2**28  # Keeps many large volumes from being in memory together.

SPINS_BEFORE_SLEEP = 3000
"""Of torch's threads, between two operations. By default they spin for milliseconds, and on a busy
machine keep the thread that they wait for from running."""
BLAS_SPIN_EXPONENT = 16
"""OpenBLAS's spin for 2 to this power of cycles, and by default for a thousand times as long."""


def usable_cores() -> int:
    """Within a container's quota, a CPU set or Slurm allocation, and `OMP_NUM_THREADS`."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return (
        min(int(stated), allowed_cores()) if stated.isdecimal() and int(stated) else allowed_cores()
    )


@cache
def allowed_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def in_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    bytes_of: Callable[[Item], int],
    *,
    threads: int = USUAL_THREADS,
    ahead: int = 0,
) -> Iterator[Result]:
    """`map`, for work that is mostly done outside the interpreter.

    It keeps up to `ahead` items in hand, or four a thread if that is more, as their bytes allow.
    """
    threads = min(threads, allowed_cores(), MOST_THREADS)
    ahead, pending, pending_bytes = max(ahead, 4 * threads), deque[tuple[Future[Result], int]](), 0
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            size = bytes_of(item)
            while pending and (len(pending) >= ahead or pending_bytes + size > MOST_BYTES_AT_ONCE):
                future, finished_bytes = pending.popleft()
                pending_bytes -= finished_bytes
                yield future.result()
            pending.append((pool.submit(work, item), size))
            pending_bytes += size
        yield from (future.result() for future, _ in pending)


def wait_without_spinning() -> None:
    """It affects the whole process, and only if torch and NumPy are yet to be imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", str(BLAS_SPIN_EXPONENT))
