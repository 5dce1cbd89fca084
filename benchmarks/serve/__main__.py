"""`python -m benchmarks.serve speed|trial MODEL IMAGES`, with a chest model and its radiographs."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import medda
from benchmarks.serve.orthanc import ISOLATED, has_only_loopback, wait_until
from benchmarks.serve.studies import radiograph, study_uid
from benchmarks.serve.trial import WAIT, Service, trial

MOST_IMAGES = 32
DETECTOR = (2500, 3000)


def speed(model: Path, images: list[np.ndarray], folder: Path) -> None:
    """From the end of the wait to the result's folder, as another process sees it."""
    (inbox := folder / "inbox").mkdir()
    service, number = (
        Service(model, folder / "serve.log", inbox=inbox, outbox=folder / "outbox", wait=WAIT),
        0,
    )
    enlarged = [
        np.asarray(Image.fromarray(image).resize(DETECTOR)).clip(0, 1) for image in images[:12]
    ]
    service.start()
    try:
        for title, some in {
            "Warming": images[:1],
            "As given": images,
            "Enlarged": enlarged,
        }.items():
            seconds = []
            for image in some:
                number += 1
                (inbox / f"{number}.dcm").write_bytes(radiograph(image, number))
                complete = time.monotonic() + WAIT
                wait_until((folder / "outbox" / "results" / study_uid(number)).exists)
                seconds.append(time.monotonic() - complete)
            size = np.median([image.size for image in some]) / 1e6
            print(
                f"{title}, {size:.1f} MP:",
                f"median {np.median(seconds):.2f} s, most {max(seconds):.2f} s",
            )
    finally:
        service.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "trial"])
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, help="a folder of JPEGs")
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--outbox", type=Path, help="a new folder, best on a disk of under 1 GB")
    given = parser.parse_args()
    if given.what == "trial" and not has_only_loopback():
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, *sys.orig_argv[1:]])
    images = [
        medda.read_image(path)[0] for path in sorted(given.images.rglob("*.jp*g"))[:MOST_IMAGES]
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.what == "speed":
            speed(given.model, images, folder)
        else:
            outbox = given.outbox or folder / "outbox"
            outcome = trial(given.model, images, folder, outbox, given.studies, given.kills)
            print(*outcome.faults or ["No fault."], sep="\n")
            print("Memory in MB:", *outcome.megabytes)


if __name__ == "__main__":
    main()
