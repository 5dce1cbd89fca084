"""Where a comparison's jobs run: in this process, in several, or on a Slurm cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import torch

from medda.errors import InputError

T = TypeVar("T")

Pending = Callable[[], T]
"""Waits for one job, and returns its result or raises its error."""

SLURM_DEFAULTS = {"timeout_min": 24 * 60, "gpus_per_node": 1, "cpus_per_task": 8, "mem_gb": 32}


def in_processes(jobs: Sequence[Callable[[], T]], count: int) -> Iterator[Pending[T]]:
    threads = max(1, torch.get_num_threads() // count)

    def in_own_process(job: Callable[[], T]) -> T:
        # A process each, so that one that is killed for memory takes no other job with it.
        with ProcessPoolExecutor(1, get_context("spawn"), torch.set_num_threads, (threads,)) as own:
            return own.submit(job).result()

    waiters = ThreadPoolExecutor(count)
    try:
        yield from [waiters.submit(in_own_process, job).result for job in jobs]
    finally:
        waiters.shutdown(cancel_futures=True)


def on_slurm(
    jobs: Sequence[Callable[[], T]], parameters: Mapping[str, Any], logs: Path
) -> Iterator[Pending[T]]:
    """`parameters` are submitit's; `cluster: local` tries the same path without a cluster."""
    if not find_spec("submitit"):
        raise InputError('--slurm needs submitit: pip install "medda[slurm]"')
    import submitit

    settings = dict(parameters)
    cluster = settings.pop("cluster", "slurm")
    try:
        executor = submitit.AutoExecutor(logs, cluster)
        defaults = SLURM_DEFAULTS if cluster == "slurm" else {"timeout_min": 24 * 60}
        executor.update_parameters(name="medda", **defaults | settings)
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise InputError(f"--slurm: {error}") from error
    submitted = executor.submit_array(jobs)
    try:
        yield from (job.result for job in submitted)
    finally:
        for job in submitted:
            if not job.done():
                job.cancel(check=False)
