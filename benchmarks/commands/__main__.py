"""Time every command beside its peer: `python -m benchmarks.commands DATA --out DIR`.

Commands and peers are whole processes, each with an empty cache. The Python function is timed on
its second call, with its imports done. Run it on a machine that does nothing else.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import medda
from benchmarks import markdown
from benchmarks.commands import peers
from benchmarks.commands.inputs import BACKBONES, Inputs
from medda.allocator import reuse_freed_memory
from medda.cores import allowed_cores

FLAGS = {"scanner": "with", "corruptions": "with", "purpose": "for", "overrides": "set"}
NOISE = "gaussian_noise"
TURNS, LONGEST_REPEATED = 3, 45
MISTAKES = (
    "predict absent absent --out new.csv",
    "evaluate absent absent --out new",
    "stress absent absent --out new",
    "audit absent --out new",
    "report absent.csv --out new",
    "train --recipe pneumonia_dsan.yaml --data absent",
    "train --recipe pneumonia_dsan.yaml --set method.wieght=1",
    "train --recipe pneumonia_auto.yaml --set method.name=ssrt",
    "train --recipe pneumonia_dsan.yaml --set model.backbone=resnet81",
    "train --recipe pneumonia_dsan.yaml --set model.backbone=resnet18.fb_in1k",
    "train --recipe pneumonia_dsan.yaml --set train.device=mps",
)


@dataclass(frozen=True)
class Job:
    command: str
    arguments: list[Any]
    peer: list[Any]
    options: dict[str, Any] = field(default_factory=dict)

    def read_inputs(self) -> None:
        """Or whichever side comes first would wait for the disk."""
        for folder in filter(Path.is_dir, self.arguments):
            for file in filter(Path.is_file, folder.rglob("*")):
                file.read_bytes()

    def by_command(self) -> float:
        flags = (f"--{FLAGS.get(key, key)}={value}" for key, value in self.options.items())
        with _afresh(self.command) as out:
            return _seconds("-m", "medda", self.command, *self.arguments, *flags, f"--out={out}")

    def by_function(self) -> float:
        for _ in range(2):
            with _afresh(self.command) as out:
                started = time.perf_counter()
                getattr(medda, self.command)(*self.arguments, **self.options, out=out)
        return time.perf_counter() - started

    def by_peer(self) -> float:
        return _seconds(peers.__file__, *self.peer)

    def in_turns(self) -> list[float]:
        """The command's and the peer's median seconds. A long job gets one turn."""
        turns = [(self.by_command(), self.by_peer())]
        if sum(turns[0]) < LONGEST_REPEATED:
            turns += [(self.by_command(), self.by_peer()) for _ in range(TURNS - 1)]
        return [median(side) for side in zip(*turns, strict=True)]


def jobs(given: Inputs) -> dict[str, tuple[int, Callable[[int], Job]]]:
    """By title: the large size, of which the small one is a tenth, and the job of any size."""
    model, onnx, jpegs, scores = given.model, given.onnx, given.jpegs, given.scores

    def predict(name: str, images: Callable[[int], Path], peer: str, **options: str) -> Any:
        exported = given.bundle if peer == "bundle_runner" else onnx
        return lambda n: Job(
            "predict", [model(name), images(n)], [peer, exported(name), images(n)], options
        )

    def with_resnet(command: str, **options: str) -> Any:
        small = "ResNet-18"
        return lambda n: Job(
            command, [model(small), jpegs(n)], [command, onnx(small), jpegs(n)], options
        )

    def on_scores(command: str, *others: Path, **options: Any) -> Any:
        return lambda n: Job(command, [scores(n)], [command, scores(n), *others], options)

    def shift(n: int) -> Job:
        sites = [jpegs(n // 2), jpegs(n // 2, n // 2)]
        return Job("shift", sites, ["shift", *sites])

    reference, each = scores(2000, seed=1), {}
    for name, count in {"ResNet-18": 5216, "default": 1500}.items():
        each |= {
            f"predict, {name}": (5216, predict(name, jpegs, "onnx_runtime")),
            f"predict, {name}, float32": (
                count,
                predict(name, jpegs, "onnx_runtime", precision="float32"),
            ),
            f"predict, {name}, against OpenVINO": (count, predict(name, jpegs, "openvino")),
            f"predict, {name}, against MONAI": (count, predict(name, jpegs, "bundle_runner")),
        }
    return each | {
        "predict, ResNet-18, DICOM": (400, predict("ResNet-18", given.dicoms, "onnx_runtime")),
        "predict, ResNet-18, more DICOM": (
            2000,
            predict("ResNet-18", given.dicoms, "onnx_runtime"),
        ),
        "predict, default, DICOM": (2000, predict("default", given.dicoms, "onnx_runtime")),
        "evaluate": (3000, with_resnet("evaluate")),
        "stress": (500, with_resnet("stress", corruptions=NOISE)),
        "adapt": (
            1000,
            lambda n: Job(
                "adapt", [model("ResNet-18"), jpegs(n)], ["adapt", jpegs(n)], {"method": "adabn"}
            ),
        ),
        "report": (50_000, on_scores("report", threshold=0.5)),
        "calibrate": (50_000, on_scores("calibrate", sensitivity=0.9)),
        "sample": (50_000, on_scores("sample", n=100, purpose="testing", threshold=0.5)),
        "monitor": (50_000, on_scores("monitor", reference, reference=reference, threshold=0.5)),
        "audit": (5000, lambda n: Job("audit", [jpegs(n)], ["audit", jpegs(n)])),
        "shift": (2000, shift),
        "corrupt": (
            2000,
            lambda n: Job("corrupt", [jpegs(n)], ["corrupt", jpegs(n)], {"scanner": f"{NOISE}:3"}),
        ),
    }


def commands(given: Inputs, only: list[str]) -> None:
    sides = ("small: function", "command", "peer", "large: command", "peer")
    markdown.header("Seconds", "Large size", *sides, "medda's speed", "Large ÷ small")
    for title, (count, job_of) in jobs(given).items():
        if any(fnmatch(title, pattern) for pattern in only):
            small, large = job_of(count // 10), job_of(count)
            times = [small.by_function(), small.by_command(), small.by_peer()]
            large.read_inputs()
            times += large.in_turns()
            ratios = (f"{times[4] / times[3]:.2f}", f"{times[3] / times[1]:.1f}")
            markdown.row(title, f"{count:,}", *(f"{one:.1f}" for one in times), *ratios)


def start_up(given: Inputs, only: list[str]) -> None:
    markdown.header("Least seconds of three", "Function", "Command", "Peer")
    each = {
        f"One image, {name}": Job("predict", [given.model(name), given.jpegs(1)], ["torchvision"])
        for name in BACKBONES
    }
    each["export"] = Job("export", [given.model("ResNet-18")], ["export"], {"format": "onnx"})
    for title, job in each.items():
        ways = (job.by_function, job.by_command, job.by_peer)
        markdown.row(title, *(f"{min(way() for _ in range(3)):.2f}" for way in ways))
    for mistake in MISTAKES:
        with _afresh("") as out:
            words = [word.replace("new", str(out)) for word in mistake.split()]
            least = min(_seconds("-m", "medda", *words, status=2) for _ in range(3))
        markdown.row(f"`{mistake}`", "", f"{least:.2f}", "")


def shared(given: Inputs, only: list[str]) -> None:
    """Beside two busy processes for each core, a fair share is a third of the machine."""
    each = {"predict, ResNet-18": ["predict", given.model("ResNet-18"), given.jpegs(1500)]}
    train = ["train", "--recipe=pneumonia_dsan", f"--source={given.jpegs(300)}"]
    in_float32 = {"ResNet-18, float32": [*BACKBONES["ResNet-18"], "train.precision=float32"]}
    for name, model in (BACKBONES | in_float32).items():
        settings = (*model, "train.steps=40", "train.checkups=1")
        each[f"train, {name}"] = [*train, *(f"--set={one}" for one in settings)]
    markdown.header("Seconds", "Alone", "With a third of the machine", "Ratio")
    for title, words in each.items():
        times = []
        for count in (0, 2 * allowed_cores()):
            with _busy(count), _afresh(words[0]) as out:
                times.append(_seconds("-m", "medda", *words, f"--out={out}"))
        markdown.row(title, *(f"{one:.1f}" for one in (*times, times[1] / times[0])))


@contextmanager
def _busy(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


@contextmanager
def _afresh(command: str) -> Iterator[Path]:
    """A new output, with a ledger and a cache that are empty."""
    with TemporaryDirectory() as name, patch.dict(os.environ, MEDDA_STATE=name, MEDDA_CACHE=name):
        yield Path(name, "out.csv" if command in ("predict", "sample") else "out")


def _seconds(*words: object, status: int = 0) -> float:
    started = time.perf_counter()
    finished = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if finished.returncode != status:
        raise RuntimeError(f"{words} ended with {finished.returncode}: {finished.stderr}")
    return time.perf_counter() - started


def main() -> None:
    parts = {part.__name__: part for part in (commands, start_up, shared)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds kermany and kermany_fullres")
    parser.add_argument("--out", type=Path, required=True, help="keeps the inputs")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--only", nargs="+", default=["*"], help="titles of commands, which may have a *"
    )
    arguments = parser.parse_args()
    reuse_freed_memory()
    compileall.compile_dir(Path(medda.__file__).parent, quiet=1)  # As pip does when it installs.
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        parts[part](Inputs(arguments.data.resolve(), arguments.out.resolve()), arguments.only)


if __name__ == "__main__":
    main()
