"""How much of the processor medda takes, on a machine that may have other work."""

import os
from functools import cache

SPINS_BEFORE_SLEEP = 3000
"""Of torch's threads, between two operations. By default they spin for milliseconds, and on a busy
machine keep the thread that they wait for from running."""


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


def wait_without_spinning() -> None:
    """It affects the whole process, and only if torch is yet to be imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))
