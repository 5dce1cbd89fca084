import logging
import os
import signal
import time
from functools import partial

import pytest
import torch

from medda.workflows.compare.executors import in_processes, on_slurm


@pytest.mark.parametrize(("allowed", "used"), [(None, ["0", "1"]), ("5,3", ["5", "3"])])
def test_jobs_that_run_together_get_different_gpus(allowed, used, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed or "")
    jobs = [partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 2
    assert sorted(wait() for wait in in_processes(jobs, 2)) == sorted(used)


class Stubborn:
    """Runs out of time at its first attempt."""

    def __init__(self, folder):
        self.mark = folder / "tried"

    def __str__(self):
        return "100% stubborn"

    def __call__(self):
        if not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGUSR2)  # Slurm's warning that the end is near.
            time.sleep(60)
        logging.getLogger("medda.training").info("Resumed.")
        return torch.get_num_threads()


def test_a_job_that_slurm_stops_is_queued_again_with_its_cores_and_a_log(tmp_path):
    pending = on_slurm([Stubborn(tmp_path)], {"cluster": "local", "cpus_per_task": 1}, tmp_path)
    assert [wait() for wait in pending] == [1]
    assert "100% stubborn: Resumed." in next(tmp_path.glob("*log.out")).read_text()
