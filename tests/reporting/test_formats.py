import csv
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import openpyxl
import pytest

import medda
from medda.metrics.estimate import Estimate
from medda.reporting.document import Formatted, Table
from medda.reporting.formats.latex import to_latex
from medda.reporting.formats.markdown import to_markdown
from medda.reporting.formats.spreadsheets import to_frame
from tests.reporting.fabricated import fabricate_run

CLASSES = ("=1+1", "<script>alert(1)</script>", '#import "x"')
SITES = (r"$\bad{$ & co_1", "[a|b]\x07")
TABLE = Table(
    "demo",
    "A & B.",
    ["Method", "AUC", "p"],
    [
        ["a_b|c", Estimate(0.91234, 0.85, 0.95, "DeLong"), Formatted(0.0004, "< 0.001")],
        ["none", Estimate.missing("no cases"), None],
    ],
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Every format of a synthetic run whose names look like markup."""
    root = tmp_path_factory.mktemp("exports")
    fabricate_run(root / "run", CLASSES, skill={"model": 2}, sites=SITES, synthetic=True)
    medda.report(root / "run", out=root / "out", formats="all")
    return root / "out"


def text_of(path):
    if path.suffix == ".xlsx":
        return str([list(sheet.values) for sheet in openpyxl.load_workbook(path)])
    if path.suffix == ".pdf":
        if not shutil.which("pdftotext"):
            pytest.skip("pdftotext is not installed")
        return subprocess.check_output(["pdftotext", path, "-"], text=True)
    return re.sub(r'base64,[^"]*', "", path.read_text())


@pytest.mark.parametrize("suffix", ["html", "pdf", "xlsx", "csv", "json", "md", "tex", "svg"])
def test_every_file_says_synthetic_and_names_no_patient_or_file(exported, suffix):
    paths = list(exported.rglob(f"*.{suffix}"))
    assert paths
    for path in paths:
        text = text_of(path)
        assert "SYNTHETIC" in text, path
        assert not re.search(r"MRN-|IMG.?_|scans|safetensors", text, re.IGNORECASE), path


def test_html_is_offline_and_names_stay_text(exported):
    page = (exported / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )


def test_names_stay_text_in_spreadsheets(exported):
    workbook = openpyxl.load_workbook(exported / "report.xlsx")
    cells = [cell for sheet in workbook for row in sheet.rows for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    rows = list(csv.reader((exported / "tables" / "classes.csv").read_text().splitlines()))
    assert [row[1] for row in rows[1:]] == ["'=1+1", *CLASSES[1:]]


def test_names_stay_text_in_the_pdf(exported):
    text = text_of(exported / "report.pdf")
    assert all(name in text for name in (*CLASSES, SITES[0]))


def test_names_stay_text_in_latex_and_markdown(exported):
    latex, markdown = ((exported / name).read_text() for name in ("tables.tex", "report.md"))
    assert r"\$\textbackslash{}bad\{\$ \& co\_1 &" in latex
    assert r"\#import" in latex
    assert "\x07" not in latex
    assert r"\<script\>" in markdown
    assert r"\[a\|b\]" in markdown


def test_names_stay_text_in_figures(exported):
    svg = ElementTree.parse(exported / "figures" / "subgroups_auc.svg")
    assert any(text.startswith(SITES[0]) for text in svg.getroot().itertext())


def test_a_table_in_markdown():
    assert to_markdown(TABLE).splitlines()[2:] == [
        "| Method | AUC | p |",
        "|---|---:|---:|",
        r"| a\_b\|c | 0.912 (0.850 to 0.950) \[a\] | \< 0.001 |",
        r"| none | – \[b\] | – |",
        "",
        r"95% intervals in brackets: \[a\] DeLong; \[b\] not estimable: no cases.",
    ]


def test_a_table_in_latex():
    row = r"a\_b\textbar{}c & 0.912\textsuperscript{a} (0.850 to 0.950) & \textless{} 0.001 \\"
    assert row in to_latex(TABLE).splitlines()


def test_a_table_as_numbers():
    frame = to_frame(TABLE)
    assert list(frame) == ["Method", "AUC", "AUC low", "AUC high", "AUC method", "p"]
    assert list(frame.iloc[0]) == ["a_b|c", 0.91234, 0.85, 0.95, "DeLong", 0.0004]


def test_a_pdf_without_typst_is_refused_before_any_work(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    monkeypatch.delitem(sys.modules, "medda.reporting.formats.pdf", raising=False)
    finished = cli("report", "absent.csv", "--out", tmp_path, "--format", "html,pdf")
    assert finished.status == 2
    assert "pip install 'medda[pdf]'" in finished.err
