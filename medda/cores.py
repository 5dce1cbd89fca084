"""How much of the processor medda takes, on a machine that may have other work."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4  # Each may hold a whole volume.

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


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, for work that is mostly done outside the interpreter and has small results."""
    with ThreadPoolExecutor(min(allowed_cores(), MOST_THREADS)) as pool:
        yield from pool.map(work, items)


def wait_without_spinning() -> None:
    """It affects the whole process, and only if torch and NumPy are yet to be imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", str(BLAS_SPIN_EXPONENT))
