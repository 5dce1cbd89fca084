"""Where a comparison's jobs run: in this process, in several, or on a Slurm cluster."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch

from medda.allocator import reuse_freed_memory
from medda.errors import InputError

if TYPE_CHECKING:
    from submitit.helpers import DelayedSubmission

T = TypeVar("T")

Pending = Callable[[], T]
"""Waits for one job, and returns its result or raises its error."""

SLURM_DEFAULTS = {"timeout_min": 24 * 60, "gpus_per_node": 1, "cpus_per_task": 8, "mem_gb": 32}

log = logging.getLogger(__name__)


def here(jobs: Sequence[Callable[[], T]]) -> Generator[Pending[T], None, None]:
    """One after another, each when it is waited for."""
    yield from jobs


def in_processes(jobs: Sequence[Callable[[], T]], count: int) -> Generator[Pending[T], None, None]:
    """`count` at once, which divide the cores and the GPUs among them."""
    threads = max(1, torch.get_num_threads() // min(count, len(jobs)))
    free: SimpleQueue[str | None] = SimpleQueue()
    for gpu in islice(cycle(_visible_gpus() or [None]), count):
        free.put(gpu)

    def in_own_process(job: Callable[[], T]) -> T:
        gpu = free.get()
        try:
            # A process each, so that one that is killed for memory takes no other job with it.
            with ProcessPoolExecutor(1, get_context("spawn"), _see_only, (gpu,)) as own:
                return own.submit(Detached(job, log.getEffectiveLevel(), threads)).result()
        finally:
            free.put(gpu)

    waiters = ThreadPoolExecutor(count)
    try:
        yield from [waiters.submit(in_own_process, job).result for job in jobs]
    finally:
        waiters.shutdown(cancel_futures=True)


def on_slurm(
    jobs: Sequence[Callable[[], T]], parameters: Mapping[str, Any], logs: Path
) -> Generator[Pending[T], None, None]:
    """`parameters` are submitit's; `cluster: local` tries the same path without a cluster."""
    if not find_spec("submitit"):
        raise InputError('--slurm needs submitit: pip install "medda[slurm]"')
    import submitit
    from submitit.core.utils import FailedJobError

    settings = dict(parameters)
    cluster = settings.pop("cluster", "slurm")
    defaults = SLURM_DEFAULTS if cluster == "slurm" else {"timeout_min": 24 * 60}
    settings = defaults | settings
    try:
        executor = submitit.AutoExecutor(logs, cluster)
        executor.update_parameters(**{"name": "medda"} | settings)
        threads = settings.get("cpus_per_task")
        submitted = executor.submit_array([Detached(job, logging.INFO, threads) for job in jobs])
    except FailedJobError as error:
        asked = ", ".join(f"{key}={value}" for key, value in settings.items())
        raise InputError(
            f"Slurm refused the jobs ({str(error).strip()}). They asked for {asked}. "
            "Change any of these with --slurm KEY=VALUE."
        ) from error
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise InputError(f"--slurm: {error}") from error
    log.info("Jobs submitted: %d. Their logs are in %s. Ctrl-C cancels them.", len(jobs), logs)
    try:
        yield from (job.result for job in submitted)
    finally:
        for job in submitted:
            if not job.done():
                job.cancel(check=False)


@dataclass(frozen=True)
class Detached(Generic[T]):
    """A job in a process that medda started for it."""

    job: Callable[[], T]
    log_level: int
    threads: int | None = None

    def __call__(self) -> T:
        reuse_freed_memory()
        if self.threads:
            torch.set_num_threads(self.threads)
        self._log_under_own_name()
        return self.job()

    def checkpoint(self) -> "DelayedSubmission":
        """Has submitit queue the job again when it is preempted or out of time. It then resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _log_under_own_name(self) -> None:
        os.environ["TTY_COMPATIBLE"] = "0"  # Several jobs' progress bars would share one line.
        log, handler = logging.getLogger("medda"), logging.StreamHandler(sys.stdout)
        handler.setFormatter(logging.Formatter("%(job)s: %(message)s", defaults={"job": self.job}))
        log.addHandler(handler)
        log.setLevel(self.log_level)


def _visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def _see_only(gpu: str | None) -> None:
    """Before the job's imports, since CUDA reads this once."""
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
