"""A job in a process that medda started for it."""

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import torch

from medda.allocator import reuse_freed_memory

if TYPE_CHECKING:
    from submitit.helpers import DelayedSubmission

T = TypeVar("T")


@dataclass(frozen=True)
class Detached(Generic[T]):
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
