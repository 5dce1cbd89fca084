"""Studies go through Orthanc to a service that is killed, cut off and left without disk space."""

import multiprocessing
import os
import resource
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import dcmread

from benchmarks.serve.orthanc import Orthanc, wait_until
from benchmarks.serve.studies import radiograph, study_uid
from medda.cli import main
from medda.tables import read_table

WAIT = 0.5
SMALL_DISK = 2**30
"""A file system of this size or less is really filled. On a larger one, writes are only limited."""


class Outcome(NamedTuple):
    faults: list[str]
    megabytes: list[int]
    """The service's memory, at even steps through the last half of the studies."""


class Service:
    """In a process of its own. It starts at once, since a server has done the imports."""

    def __init__(self, model: Path, output: Path, **options: object) -> None:
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["medda.workflows.serve", "medda.imaging.pipelines"])
        flags = (f"--{name}={value}" for name, value in options.items())
        self._arguments, self._output = ["serve", str(model), *flags], output

    def start(self) -> None:
        self.process = self._context.Process(target=_run, args=(self._arguments, self._output))
        self.process.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    @property
    def megabytes(self) -> int:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") // 2**20


def _run(arguments: Sequence[str], output: Path) -> None:
    with output.open("a", buffering=1) as file, redirect_stdout(file):
        main(arguments)


def trial(
    model: Path, images: Sequence[np.ndarray], folder: Path, outbox: Path, studies: int, kills: int
) -> Outcome:
    """The first half of the studies meets the troubles. Every third study has two images."""
    (inbox := folder / "inbox").mkdir()
    archive, rng = Orthanc(folder / "orthanc", inbox), np.random.default_rng(0)
    service = Service(
        model, folder / "serve.log", inbox=inbox, outbox=outbox, send=archive.destination, wait=WAIT
    )
    numbers = iter(range(studies))

    def files(number: int) -> list[bytes]:
        count = 1 + (number % 3 == 0)
        return [radiograph(images[(number + n) % len(images)], number, n) for n in range(count)]

    def answered() -> int:
        return len(list(outbox.glob("results/*")))

    def send(count: int) -> list[bytes]:
        return [archive.call("instances", f) for _ in range(count) for f in files(next(numbers))]

    def arrive_past_the_archive(count: int) -> list[tuple[Path, bytes]]:
        made = [content for _ in range(count) for content in files(next(numbers))]
        return [(inbox / f"{dcmread(BytesIO(one)).SOPInstanceUID}.dcm", one) for one in made]

    with ExitStack() as running:
        for each, stop in ((archive, archive.stop), (service, service.kill)):
            each.start()
            running.callback(stop)
        few = max(1, studies // 25)
        for _ in range(kills):  # Each lands somewhere in the work on a study, or in sending it.
            before = answered()
            send(max(1, (studies // 2 - 3 * few) // kills))
            wait_until(lambda before=before: answered() > before)
            time.sleep(rng.uniform(0, 0.3))
            service.kill()
            service.start()

        late = arrive_past_the_archive(few)
        for path, content in late:
            path.write_bytes(content[: len(content) // 2])
        # They queue behind the studies that piled up during the kills.
        wait_until(lambda: len(list(outbox.glob("set-aside/*"))) == few, seconds=120 + studies)
        archive.stop()
        before = answered()
        late += arrive_past_the_archive(few)
        for path, content in late:
            path.write_bytes(content)
        wait_until(lambda: answered() >= before + 2 * few)
        archive.start()
        for _, content in late:
            archive.call("instances", content)

        with _full_disk(outbox, service):
            send(few)
            wait_until(lambda: "cannot be used" in (folder / "serve.log").read_text())

        megabytes = []
        for part in np.array_split(list(numbers), min(10, few)):
            numbers = iter(part.tolist())
            send(len(part))
            wait_until(lambda part=part: answered() > part[-1])
            megabytes.append(service.megabytes)
        with suppress(TimeoutError):
            wait_until(lambda: len(archive.ask("series")) >= _expected_series(studies))
        return Outcome(list(_faults(archive, outbox, studies)), megabytes)


@contextmanager
def _full_disk(outbox: Path, service: Service) -> Iterator[None]:
    if shutil.disk_usage(outbox).total <= SMALL_DISK:
        with suppress(OSError), (outbox / "ballast").open("wb") as ballast:
            while True:
                ballast.write(bytes(4096))
        yield
        (outbox / "ballast").unlink()
    else:
        pid = service.process.pid or 0
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (200_000, limits[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def _expected_series(studies: int) -> int:
    return 3 * studies + len(range(0, studies, 3))


def _faults(archive: Orthanc, outbox: Path, studies: int) -> Iterator[str]:
    expected = Counter(map(study_uid, range(studies)))
    log = read_table(outbox / "log.csv", ["study_uid"])
    found = {
        "the log": Counter(log.loc[log["applicable"] == "true", "study_uid"]),
        "the outbox": Counter(path.name for path in outbox.glob("results/*")),
        "SR": Counter(),
        "OT": Counter(),
    }
    for instance in archive.ask("instances"):
        content = archive.call(f"instances/{instance}/file")
        if (header := dcmread(BytesIO(content))).Manufacturer == "medda":
            found[header.Modality][header.StudyInstanceUID] += 1
            (file := outbox / "checked.dcm").write_bytes(content)
            yield from validation_errors(file)
    for place, counts in found.items():
        if counts != expected:
            yield f"{place}: lost {list(expected - counts)}, twice {list(counts - expected)}"
    if len(archive.ask("studies")) != studies:  # Orthanc tells them apart by patient too.
        yield "A result is filed under another patient or study."


def validation_errors(file: Path) -> list[str]:
    checked = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace")
    return [line for line in checked.stderr.splitlines() if "Error" in line]
