import subprocess
import sys
from pathlib import Path

import pytest

SLOW = ("predicts", "learns")
PARTS = (*SLOW, f"not ({' or '.join(SLOW)})")


@pytest.mark.parametrize("part", PARTS)
def test_the_gpu_tests_pass_on_a_pretend_device(part, tmp_path):
    """In a process of their own, because torch cannot forget a device."""
    options = ["-p", "tests.devices.pretend_gpu", "-k", part, f"--basetemp={tmp_path}"]
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/devices/test_gpu.py", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout
    assert " passed" in finished.stdout
