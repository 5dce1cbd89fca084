import logging

import pytest

from medda.cli.summary import print_summary
from medda.cli.terminal import print_table, show_log, unlogged
from medda.data.notes import Notes
from medda.data.sources import read_cases
from medda.reporting.document import Document, Paragraph, Section

ESTIMATE = "0.969 [a] (0.950 to 0.980)"


@pytest.mark.parametrize("models", [1, 3, 7])
def test_a_table_fits_80_columns_with_every_figure_whole(models, capsys):
    header = ["Site", "Model", *(f"Metric {number}" for number in range(models))]
    print_table(header, [["North", "dsan", *[ESTIMATE] * models]])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert printed.count("0.969 [a]") == printed.count("(0.950 to 0.980)") == models
    assert printed.count("North") == printed.count("dsan") == {1: 1, 3: 1, 7: 3}[models]


def test_long_names_wrap_and_lose_nothing(capsys):
    print_table(["Site", "AUC"], [["w" * 200, ESTIMATE]])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert printed.count("w") == 200


def test_a_note_that_was_logged_is_not_printed_again(sites, tmp_path, capsys):
    first, second = sorted(sites.source.rglob("*.png"))[:2]
    (manifest := tmp_path / "cases.csv").write_text(f"path,patient\n{first},p1\n{second},\n")
    notes = Notes()
    with show_log():
        for _ in range(2):
            notes.keep("source", read_cases(manifest).notes, is_selection=False)
        notes.warn("Two copies were left out.")
        blocks = [Paragraph(text, "note") for text in (*notes.sentences, "This is new.")]
        print_summary(Document("", "", False, [Section("Summary", blocks)], {}))
    printed = capsys.readouterr().out
    for text in ("each counted as one", "Two copies", "This is new."):
        assert printed.count(text) == 1
    assert unlogged(["Two copies were left out."])  # The next command starts afresh.


def test_each_run_that_collapses_says_so(capsys):
    with show_log():
        for _ in range(2):
            logging.getLogger("medda.training.fitting").warning("dsan collapsed.")
    assert capsys.readouterr().out.count("dsan collapsed.") == 2
