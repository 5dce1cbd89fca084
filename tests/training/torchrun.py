"""Two processes over the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def torchrun(*arguments, machines=()):
    """What they print. Each of two `machines` is a folder, where one works and keeps its cache."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    nodes = [
        (["--nnodes=2", f"--node-rank={rank}"], home, {"MEDDA_CACHE": str(home / "cache")})
        for rank, home in enumerate(machines)
    ] or [(["--nproc-per-node=2"], ROOT, {})]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    launcher = [sys.executable, "-m", "torch.distributed.run", *meeting]
    processes = [
        subprocess.Popen(
            [*launcher, *place, "-m", *map(str, arguments)],
            cwd=home,
            env=os.environ | loopback | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for place, home, variables in nodes
    ]
    try:
        printed = "".join(process.communicate(timeout=400)[0] for process in processes)
    finally:
        for process in processes:
            process.terminate()
    assert not any(process.returncode for process in processes), printed
    return printed
