import errno
import io

import pytest
import torch
from pydicom import examples

from medda.data import phantom
from medda.errors import InputError, MeddaError
from medda.files import atomically, new_file, new_folder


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


def fill(draft):
    (draft / "table.csv" if draft.is_dir() else draft).write_text("whole")


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*.csv")}


OUTPUTS = pytest.mark.parametrize(
    ("new", "name", "written"),
    [
        (new_file, "table.csv", "table.csv"),
        (new_folder, "a/b", "a/b/table.csv"),
        (new_folder, ".", "table.csv"),
    ],
)


@OUTPUTS
def test_an_interrupted_output_leaves_nothing_and_can_be_repeated(new, name, written, tmp_path):
    with pytest.raises(KeyboardInterrupt), new(tmp_path / name) as draft:  # noqa: PT012
        fill(draft)
        raise KeyboardInterrupt
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    with new(tmp_path / name) as draft:
        fill(draft)
    assert contents(tmp_path) == {written: "whole"}
    with pytest.raises(InputError, match="never overwritten"), new(tmp_path / name):
        pass


@OUTPUTS
def test_of_two_writers_the_second_is_refused(new, name, written, tmp_path):
    with new(tmp_path / name) as draft:
        fill(draft)
        with pytest.raises(InputError, match="Another command"), new(tmp_path / name):
            pass
    assert contents(tmp_path) == {written: "whole"}


def test_what_a_killed_command_left_is_cleared(tmp_path):
    left = tmp_path / ".out.unfinished/draft/out/half.csv"
    left.parent.mkdir(parents=True)
    left.write_text("half")
    with new_folder(tmp_path / "out") as draft:
        fill(draft)
    assert contents(tmp_path) == {"out/table.csv": "whole"}
