import numpy as np
import pandas as pd
import pytest

from medda.methods import METHODS
from medda.reporting.clinical.citations import DESCRIPTIONS
from medda.reporting.clinical.inputs import read_run
from medda.reporting.clinical.report import build_report
from medda.reporting.formats import write_document
from tests.reporting.fabricated import fabricate_run

SETTINGS = """report:
  resamples: 200
  goals: {sensitivity: 0.6, specificity: 0.999, auc: 0.5}
  title: <Our> test
  intended_use: Triage of adults.
  model_name: Triage 2
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    root = fabricate_run(tmp_path_factory.mktemp("run"), skill={"model": 1.5}, patients=150)
    table = pd.read_csv(root / "predictions.csv")
    is_refused = table.index.isin(table[table.label == "PNEUMONIA"].index[-3:])
    table = table.assign(applicable=~is_refused, prediction=table.prediction.mask(is_refused))
    table["scanner"] = np.where(table.index < 3, "Prototype", "Common")
    table.loc[:1, "site"] = "Hospice"
    table.to_csv(root / "predictions.csv", index=False)
    (root / "recipe.yaml").write_text(SETTINGS)
    (root / "history.csv").write_text("step,loss_lmmd\n1,0.5\n2,0.4\n")
    return build_report(read_run(root)), table[~is_refused]


def rows_of(report, name):
    return {row[0]: row[1:] for table in report.tables if table.name == name for row in table.rows}


def test_page_one_says_which_model_where_on_whom_and_whether(board):
    report, table = board
    goals = report.sections[0].blocks[0]
    assert (report.title, goals.lead, goals.tone) == (
        "<Our> test",
        "Of 3 goals: 1 missed, 2 met.",
        "bad",
    )
    facts = {item: text for item, (text,) in rows_of(report, "particulars").items()}
    assert facts["Model"].startswith("Triage 2")
    assert (facts["Intended use"], facts["Developed at"]) == ("Triage of adults.", "Home")
    assert facts["Tested at"] == "North; South; 1 small or not recorded"
    assert facts["Tested on"].startswith(
        f"{len(table)} cases from {table.patient.nunique()} patients"
    )


def test_images_that_the_model_refused_are_counted_by_class(board):
    report, _ = board
    assert report.results["left_out_by_class"] == {"not applicable": {"NORMAL": 0, "PNEUMONIA": 3}}
    assert "3 not applicable (3 labelled 'PNEUMONIA')" in report.figures["flow"]
    assert "no decision for 3 cases" in report.results["warnings"][0]


def test_participants_are_described_by_patient(board):
    report, table = board
    rows, people = (
        rows_of(report, "participants"),
        table.query("site == 'North'").groupby("patient").first(),
    )
    assert rows["Patients"][0] == len(people)
    assert rows["Age, median (IQR)"][0].value == people.age.median()
    assert rows["Sex: F"][0].value == (people.sex == "F").sum()


def test_no_format_names_a_small_subgroup_or_loses_the_goals(board, tmp_path):
    report, _ = board
    write_document(report, tmp_path, "html,json,csv,markdown,latex")
    texts = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert not [name for name, text in texts.items() if "Hospice" in text or "Prototype" in text]
    assert report.results["suppressed_subgroups"] == {"Site": 1, "Scanner": 1}
    for name in ("report.html", "report.md", "tables.tex", "goals.csv", "metrics.json"):
        assert "missed" in texts[name]
    assert "Zhu et al." in texts["report.html"]
    assert "Gap between the sites" in texts["report.html"]


def test_every_method_has_its_sentence():
    assert set(METHODS) - set(METHODS._added) == set(DESCRIPTIONS)
