"""Timing loops in turns, so that a machine whose speed wanders treats them alike. POSIX only.

Each loop has a process group of its own, stopped between its turns: a loader's workers then get no
free time and take none from the others.
"""

import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context, set_start_method
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.speed.workload import Loop, Workload

WARM_UP_TURNS = 3
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Timing(NamedTuple):
    seconds: np.ndarray
    """Per step, in each turn."""
    gigabytes: float


def take_turns(loops: Mapping[str, Loop], work: Workload, turns: int) -> dict[str, Timing]:
    with ExitStack() as stack:
        players = [stack.enter_context(_started(loop, work)) for loop in loops.values()]
        results = np.array([[_turn(*player) for player in players] for _ in range(turns)])
    return {
        name: Timing(seconds / work.steps, peaks.max())
        for name, (seconds, peaks) in zip(loops, results.transpose(1, 2, 0), strict=True)
    }


@contextmanager
def _started(loop: Loop, work: Workload) -> Iterator[tuple[int, Connection]]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_play, args=(loop, work, theirs))
    process.start()
    theirs.close()
    group = ours.recv()
    try:
        for _ in range(WARM_UP_TURNS):
            _turn(group, ours)
        yield group, ours
    finally:
        os.killpg(group, signal.SIGKILL)
        process.join()


def _turn(group: int, connection: Connection) -> tuple[float, float]:
    os.killpg(group, signal.SIGCONT)
    connection.send("go")
    result = connection.recv()
    os.killpg(group, signal.SIGSTOP)
    return result


def _play(loop: Loop, work: Workload, connection: Connection) -> None:
    os.setpgrp()
    connection.send(os.getpgrp())
    set_start_method("fork", force=True)  # For loader workers, as in a plain script.
    warnings.simplefilter("ignore")
    turn = loop(work)
    while connection.recv():
        started = time.perf_counter()
        turn()
        torch.get_device_module(work.device).synchronize()
        connection.send((time.perf_counter() - started, _peak_bytes(work.device) / 1e9))


def _peak_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES
