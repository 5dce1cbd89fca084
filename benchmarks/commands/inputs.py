"""The models, images and tables that the commands are timed on. Each is made once."""

import shutil
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydicom.uid import DigitalXRayImageStorageForPresentation

import medda
from medda.data.phantom import synthetic_dicom
from medda.files import new_folder

BACKBONES = {"ResNet-18": ["model.backbone=resnet18.tv_in1k"], "default": []}


@dataclass(frozen=True)
class Inputs:
    data: Path
    work: Path

    def model(self, name: str) -> Path:
        """Trained on the test set, so that the larger training set is new to it."""
        if not (run := self.work / name).exists():
            source = self.data / "kermany/chest_xray/test"
            medda.train("pneumonia_auto", source=source, overrides=BACKBONES[name], out=run)
        return run

    def onnx(self, name: str) -> Path:
        if not (path := self.work / f"{name}.onnx").exists():
            medda.export(self.model(name), "onnx", path)
        return path

    def bundle(self, name: str) -> Path:
        if not (folder := self.work / f"{name}-bundle").exists():
            medda.export(self.model(name), "bundle", folder)
        return folder

    def jpegs(self, count: int, start: int = 0) -> Path:
        files = sorted(self.data.glob("kermany/chest_xray/train/*/*.jpeg"))
        if not (folder := self.work / f"jpegs-{count}-{start}").exists():
            with new_folder(folder) as draft:
                for at in np.random.default_rng(0).permutation(len(files))[start : start + count]:
                    (draft / files[at].parent.name).mkdir(exist_ok=True)
                    shutil.copyfile(files[at], draft / files[at].parent.name / files[at].name)
        return folder

    def dicoms(self, count: int) -> Path:
        """Full-resolution X-rays in 12 bits, uncompressed."""
        if not (folder := self.work / f"dicoms-{count}").exists():
            files = cycle(sorted(self.data.glob("kermany_fullres/*/*.jpeg")))
            with new_folder(folder) as draft:
                (draft / "scans").mkdir()
                for number, file in zip(range(count), files, strict=False):
                    dataset = synthetic_dicom(str(number), str(number), "F", 5, "A")
                    dataset.SOPClassUID = DigitalXRayImageStorageForPresentation
                    pixels = np.asarray(Image.open(file).convert("L"), np.uint16) * 16
                    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
                    dataset.WindowCenter, dataset.WindowWidth = 2048, 4096
                    dataset.save_as(draft / f"scans/{number}.dcm", enforce_file_format=True)
        return folder

    def scores(self, count: int, seed: int = 0) -> Path:
        if not (path := self.work / f"scores-{count}-{seed}.csv").exists():
            rng = np.random.default_rng(seed)
            labels = rng.integers(2, size=count)
            scores = 1 / (1 + np.exp(1 - 2 * labels + rng.normal(size=count)))
            table = {"patient": [f"P{seed}-{at}" for at in range(count)], "label": labels}
            pd.DataFrame(table).assign(score=scores).to_csv(path, index=False)
        return path
