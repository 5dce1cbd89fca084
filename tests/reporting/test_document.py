import json
import re
import shutil
import subprocess
from base64 import b64decode
from io import BytesIO

import numpy as np
import openpyxl
import pytest
from PIL import Image

from medda.cli.summary import print_summary
from medda.errors import InputError
from medda.reporting.document import (
    Bullets,
    Document,
    Formatted,
    Heading,
    Paragraph,
    Pictures,
    Section,
    Table,
)
from medda.reporting.formats import FORMATS, check_formats, write_document

IMAGES = np.random.default_rng(0).integers(256, size=(2, 3, 8, 8), dtype=np.uint8)
LATER = Table("later", "Shares.", ["Site", "Share"], [["<i>North", Formatted(0.415, "41.5%")]])
SUMMARY = [Bullets(["<b>Copies"], "bad", "Found"), Paragraph("A long sentence. " * 10)]
DETAILS = [
    Heading("<i>North"),
    LATER,
    Table("long", "Files.", ["File", "Size"], [[f"f{n}", n] for n in range(150)], folded=True),
    Pictures("sheet", "North", [IMAGES[0], IMAGES[1, :1]]),
]
DOCUMENT = Document(
    "Audit",
    "Two images",
    synthetic=False,
    sections=[Section("Summary", SUMMARY), Section("Details", DETAILS)],
    results={"images": 2},
    stem="audit",
    highlights=[LATER],
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("document")
    write_document(DOCUMENT, folder, "all")
    return folder


def test_formats_are_checked_and_named_as_registered():
    assert check_formats(["HTML, md", "tex"]) == ["html", "markdown", "latex"]
    assert check_formats("all") == list(FORMATS)
    with pytest.raises(InputError, match="pdf"):
        check_formats("html,pfd")


def test_the_stem_names_the_files(written):
    suffixes = {path.suffix for path in written.glob("audit.*")}
    assert suffixes == {".html", ".pdf", ".xlsx", ".json", ".md"}
    assert json.loads((written / "audit.json").read_text()) == {"images": 2}


def test_html_links_folds_and_keeps_pixels(written):
    page = (written / "audit.html").read_text()
    assert page.startswith("<!doctype html>")
    assert "<li>&lt;b&gt;Copies</li>" in page
    assert '<a href="#part-1">&lt;i&gt;North</a>' in page
    assert '<h3 id="part-1">&lt;i&gt;North</h3>' in page
    assert page.count("<details>") == 1
    colour, grey = (
        Image.open(BytesIO(b64decode(x))) for x in re.findall('png;base64,(.*?)"', page)
    )
    assert np.array_equal(colour, IMAGES[0].transpose(1, 2, 0))
    assert np.array_equal(grey, IMAGES[1, 0])


def test_markdown_has_every_file_that_it_shows(written):
    links = re.findall(r"\]\((.*?)\)", (written / "audit.md").read_text())
    assert len(links) == 2
    assert all((written / link).is_file() for link in links)


def test_readers_get_a_numbers_wording_and_spreadsheets_its_value(written):
    assert r"41.5\%" in (written / "tables.tex").read_text()
    assert (written / "tables" / "later.csv").read_text().splitlines()[1] == "<i>North,0.415"
    workbook = openpyxl.load_workbook(written / "audit.xlsx")
    assert ("<i>North", 0.415) in workbook["later"].values
    assert ("- <b>Copies",) in workbook["audit"].values


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")
def test_the_pdf_holds_lists_pictures_and_a_long_table_whole(written):
    text = subprocess.check_output(["pdftotext", written / "audit.pdf", "-"], text=True)
    assert all(word in text for word in ("<b>Copies", "<i>North", "f0", "f149"))
    images = subprocess.check_output(["pdfimages", "-list", written / "audit.pdf"], text=True)
    assert len(re.findall(r"image +8 +8 ", images)) == 2


def test_a_terminal_gets_the_summary_and_highlights_within_80_columns(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    print_summary(DOCUMENT)
    printed = re.sub("\x1b.*?m", "", capsys.readouterr().out)
    assert max(map(len, printed.splitlines())) <= 80
    assert all(text in printed for text in ("- <b>Copies", "41.5%"))
    assert "f149" not in printed
