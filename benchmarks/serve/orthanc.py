"""A private Orthanc, connected as the manual says.

It listens on every interface and cannot be told otherwise, so it runs where there is only loopback.
"""

import json
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

LOOPBACK = "127.0.0.1"
PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
MANUAL = Path(__file__).parents[2] / "docs" / "service.md"
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
"""Runs the command that follows in a network namespace of its own."""


def can_isolate() -> bool:
    return bool(shutil.which("unshare")) and not subprocess.run([*ISOLATED, "true"]).returncode


def has_only_loopback() -> bool:
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    return [link["ifname"] for link in links if link] == ["lo"]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still not true after {seconds} seconds.")
        time.sleep(0.01)


class Orthanc:
    def __init__(self, folder: Path, inbox: Path) -> None:
        folder.mkdir()
        self._folder, self._http, dicom = folder, free_port(), free_port()
        self.destination = f"ORTHANC@{LOOPBACK}:{dicom}"
        [script] = re.findall(r"```lua\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
        (folder / "medda.lua").write_text(script.replace("/srv/medda/inbox", str(inbox)))
        settings = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "LuaScripts": [str(folder / "medda.lua")],
            "HttpPort": self._http,
            "RemoteAccessAllowed": False,
            "DicomPort": dicom,
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def start(self) -> None:
        assert PROGRAM
        assert has_only_loopback(), "Orthanc would be open to the network."
        with (self._folder / "orthanc.log").open("a") as log:
            self._process = subprocess.Popen([PROGRAM, self._folder / "orthanc.json"], stderr=log)
        wait_until(self._answers)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def call(self, path: str, body: bytes | None = None) -> bytes:
        request = Request(f"http://{LOOPBACK}:{self._http}/{path}", body)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return response.read()

    def ask(self, path: str) -> Any:
        return json.loads(self.call(path))

    def _answers(self) -> bool:
        try:
            return bool(self.ask("system"))
        except OSError:
            return False
