import inspect
import subprocess
import sys

import pytest

import medda
from medda.cli import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_function_of_its_name(name, cli):
    assert cli(name, "--help").status == 0
    assert inspect.isfunction(getattr(medda, name))


def test_help_imports_nothing_heavy():
    program = "import sys, medda.cli; print(*{'numpy', 'pydantic', 'torch'} & set(sys.modules))"
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert finished.stdout.strip() == b""


def test_an_empty_path_is_an_error_and_never_the_phantom(cli):
    finished = cli("train", "--recipe", "pneumonia_dsan.yaml", "--data", "")
    assert finished.status == 2
    assert "SYNTHETIC" not in finished.out
