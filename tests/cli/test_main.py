import inspect
import subprocess
import sys
from importlib.metadata import version

import pytest

import medda
from medda.cli import COMMANDS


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
