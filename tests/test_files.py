import errno
import io

import pytest
import torch
from pydicom import examples

from medda.data import phantom
from medda.errors import MeddaError
from medda.files import atomically


class FullDisk(io.BytesIO):
    def write(self, content):
        if self.tell() + len(content) > 8000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(content)


@pytest.mark.parametrize(
    "save", [lambda file: torch.save(torch.zeros(9999), file), examples.ct.save_as]
)
def test_a_full_disk_is_named_whichever_library_meets_it(save, tmp_path):
    path = tmp_path / "earlier"
    path.write_text("kept")
    with (
        pytest.raises(OSError, match=r"^\[Errno 28\] No space left on device: '.*earlier'$"),
        atomically(path),
    ):
        save(FullDisk())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_a_phantom_that_fills_the_disk_is_explained_and_removed(tmp_path, monkeypatch):
    def draw(folder):
        folder.mkdir()
        examples.ct.save_as(FullDisk())

    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path))
    monkeypatch.setattr(phantom, "write_phantom", draw)
    with pytest.raises(MeddaError, match=r"phantom: No space left on device\. Make room"):
        phantom.cached_phantom()
    assert {path.name for path in (tmp_path / "phantom").iterdir()} <= {"lock"}
