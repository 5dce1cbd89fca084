import inspect
import subprocess
import sys
from importlib.metadata import version

import pytest

import medda
from medda.cli import COMMANDS

ABSENT_GPU = "cuda" if sys.platform == "darwin" else "mps"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_function_of_its_name(name, cli):
    shown = cli(name, "--help")
    assert shown.status == 0
    assert "<bool>" not in shown.out
    name = "import_model" if name == "import" else name  # Python keeps that word.
    assert name in dir(medda)
    assert inspect.isfunction(getattr(medda, name))


def test_the_version_is_the_installed_one(cli):
    assert medda.__version__ == version("medda")
    assert cli("--version")[:2] == (0, f"medda {version('medda')}\n")


def test_the_first_help_describes_each_command_in_full(cli):
    shown = " ".join(cli("--help").out.split())
    assert "<bool>" not in shown
    assert "adapt to the target without its labels, and report both." in shown


def test_help_imports_nothing_heavy():
    program = "import sys, medda.cli; print(*{'numpy', 'pydantic', 'torch'} & set(sys.modules))"
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert finished.stdout.strip() == b""


def test_an_empty_path_is_an_error_and_never_the_phantom(cli):
    finished = cli("train", "--recipe", "pneumonia_dsan.yaml", "--data", "")
    assert finished.status == 2
    assert "SYNTHETIC" not in finished.out


def test_a_bad_argument_is_refused_before_anything_slow_is_imported(tiny_run, tmp_path):
    model, images, table = tiny_run.root, tiny_run.target, tiny_run.root / "predictions.csv"
    mistakes = [
        "train --recipe pneumonia_dsan.yaml --data absent",
        "train --recipe pneumonia_dsan.yaml --set train.step=1",
        "train --recipe pneumonia_auto.yaml --set data.root=absent",
        f"train --recipe fundus.yaml --source {images} --set data.target=absent",
        "train --recipe pneumonia_dsan.yaml --set model.weights=absent",
        "train --recipe pneumonia_dsan.yaml --set method.wieght=1",
        "train --recipe pneumonia_dsan.yaml --set method.weight=-1",
        "train --recipe pneumonia_auto.yaml --set method.name=ssrt",
        "train --recipe pneumonia_auto.yaml --set method.name=self_supervised",
        "train --recipe pneumonia_auto.yaml --set method.name=zero_shot",
        "compare --recipe pneumonia_auto.yaml --methods tca --set model.freeze=none --out new",
        "train --recipe pneumonia_dsan.yaml --set model.backbone=resnet81",
        "train --recipe pneumonia_dsan.yaml --set model.backbone=resnet18.tv_in1000",
        "train --recipe brain_volumes.yaml --set model.backbone=monai:resnet81",
        f"train --recipe pneumonia_dsan.yaml --set train.device={ABSENT_GPU}",
        f"compare --recipe fundus.yaml --methods dsan --set train.device={ABSENT_GPU} --out new",
        f"adapt {model} {images} --set train.device={ABSENT_GPU}",
        f"predict {model} {images} --out new.csv --device {ABSENT_GPU}",
        f"train --recipe fundus.yaml --source {tmp_path} --target {images}",
        "compare --recipe pneumonia_dsan.yaml --methods dsam --out new",
        "compare --recipe pneumonia_dsan.yaml --methods dsan --set data.root=absent --out new",
        f"compare --recipe pneumonia_dsan.yaml --methods dsan --out {model}",
        "import absent.pt --out new",
        f"predict absent {images} --out new.csv",
        f"predict {model} absent --out new.csv",
        f"predict {model} {images} --out new.csv --device gpu",
        f"predict {model} {images} --out new.csv --precision half",
        f"evaluate {model} absent --out new",
        f"evaluate {model} {images} --out new --site elsewhere",
        f"adapt {model} absent",
        f"adapt absent {images}",
        f"adapt {model} {images} --method dsan",
        f"adapt {model} {images} --method tent --set method.passes=0",
        f"stress {model} absent --out new",
        f"export {model} --format onyx --out new",
        f"report {table} --out {model}",
        "calibrate absent.csv --sensitivity 0.9 --out new",
        "sample absent.csv --for testing --n 50 --out new.csv",
        f"monitor absent.csv --reference {model} --out new",
        "audit absent --out new",
        f"shift {images} absent --out new",
        "corrupt absent --with xray_portable --out new",
        f"serve absent --inbox {images} --outbox new",  # Last, since it alone needs pydicom.
    ]
    program = """
import sys, medda.cli
slow = {'torch', 'sklearn', 'matplotlib', 'scipy.special', 'scipy.sparse', 'openvino', 'cv2'}
slow |= {'pydicom', 'rich.progress'}
for mistake in sys.argv[1:]:
    slow -= {'pydicom'} if mistake.startswith('serve') else set()
    try:
        medda.cli.main(mistake.split())
    except SystemExit as stop:
        assert stop.code == 2 and not (loaded := slow & set(sys.modules)), (mistake, loaded)
"""
    finished = subprocess.run(
        [sys.executable, "-c", program, *mistakes], capture_output=True, cwd=tmp_path, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("Error: ") == len(mistakes)
    assert "Usage:" not in finished.stderr
