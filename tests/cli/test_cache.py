import re
from pathlib import Path

import medda
from medda.data.pixels import require_pixels
from medda.imaging.discovery import ref_for
from medda.imaging.settings import Preprocessing
from medda.workflows.cache import OWN_ENTRIES
from tests.imaging.writers import picture, write_raster


def test_the_cache_is_shown_and_only_what_medda_made_is_cleared(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path))
    names = ["a.png", "pixels/a.png", "features/mine.sqlite", "phantom/real/a.png"]
    theirs = {write_raster(tmp_path / name, picture(), format="PNG") for name in names}
    require_pixels([ref_for(tmp_path / "a.png")], Preprocessing(image_size=16))
    (tmp_path / "features" / f"{'0a' * 16}.sqlite").write_bytes(bytes(2000))
    (tmp_path / "features" / f"{'0a' * 16}.12.lock").touch()
    write_raster(tmp_path / "phantom/SYNTHETIC-1.1/source/a.png", picture())

    shown = cli("cache")
    assert shown.status == 0
    assert re.search(r"pixels +5\.0 kB\s+features +2\.0 kB\s+phantom +\d\.\d kB", shown.out)

    assert cli("cache", "--clear").out.startswith("Freed ")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == theirs
    assert medda.cache().bytes_by_part == dict.fromkeys(
        ["pixels", "features", "phantom", "graphs", "given"], 0
    )


def test_the_command_knows_every_folder_that_medda_fills():
    source = "".join(path.read_text("utf-8") for path in Path(medda.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'cache_folder\("(\w+)"\)', source)) == set(OWN_ENTRIES)
