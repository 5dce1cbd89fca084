import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch

from tests import toy
from tests.training import ddp_worker


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    finished = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launcher, "-m", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_two_processes_get_the_gradients_of_one_on_the_joined_batch(tmp_path):
    torchrun("tests.training.ddp_worker", tmp_path)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    for method in ddp_worker.METHODS:
        alone = ddp_worker.record(method)["gradients"]
        torch.testing.assert_close(first[method]["gradients"], alone, rtol=1e-3, atol=2e-5)
        torch.testing.assert_close(first[method], second[method], rtol=0, atol=0)


def test_the_command_resumes_under_torchrun_and_speaks_once(sites, tmp_path, interrupt_at):
    run, settings = tmp_path / "run", toy.TINY | {"train.steps": 20}
    with interrupt_at("dsan", 15):
        toy.train_tiny(sites, run, settings)
    paths = ["--source", sites.source, "--target", sites.target, "--out", run, "--resume"]
    printed = torchrun(
        "medda", "train", "--recipe=pneumonia_dsan", *paths, *toy.as_options(settings)
    )
    assert printed.count("Run folder") == printed.count("The report is") == 1
    assert json.loads((run / "run.json").read_text())["hardware"].startswith("2 ×")
    assert not (run / "checkpoints").exists()
