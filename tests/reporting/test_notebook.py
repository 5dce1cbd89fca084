from pathlib import Path

from medda.reporting.document import Document, Paragraph, Section, Table
from medda.workflows.train import Run

MARKUP = "<img src=x>"


def test_a_run_shows_its_summary_and_users_text_stays_text():
    summary = [
        Paragraph(f"Adaptation helped {MARKUP}", "good"),
        Paragraph(MARKUP, "note"),
        Table("summary", MARKUP, ["Class", MARKUP], [[MARKUP, 0.875]], MARKUP),
    ]
    sections = [Section("Summary", summary), Section("Methods", [Paragraph("Later on")])]
    report = Document(MARKUP, MARKUP, True, sections, {})
    shown = Run(Path(MARKUP), report)._repr_html_()
    assert report._repr_html_() in shown
    assert MARKUP not in shown
    assert shown.count("&lt;img src=x&gt;") == 9
    for expected in ("SYNTHETIC", "Adaptation helped", "<td>0.875</td>"):
        assert expected in shown
    assert "Later on" not in shown


def test_a_run_without_a_report_shows_its_folder():
    assert "<code>big</code>" in Run(Path("big"), None)._repr_html_()
