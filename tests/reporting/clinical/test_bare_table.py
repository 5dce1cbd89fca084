import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import medda
from medda.recipe.report import ReportSettings
from medda.reporting.clinical.inputs import read_bare_table
from medda.reporting.clinical.metrics_json import metrics_json

CLEAN = "label,score\n1,0.9\n1,0.7\n1,0.4\n0,0.6\n0,0.2\n0,0.1\n"
NAMED = "id,label,score\na,1,0.9\nb,1,0.4\nc,0,0.6\n"


@pytest.fixture
def results(tmp_path):
    """The content of metrics.json for a table's text."""

    def of(text, baseline=None, positive=None, threshold=None, **columns):
        (tmp_path / "a.csv").write_text(text)
        (tmp_path / "b.csv").write_text(baseline or "")
        evaluation = read_bare_table(
            tmp_path / "a.csv",
            baseline and tmp_path / "b.csv",
            columns,
            positive,
            threshold,
        )
        return metrics_json(replace(evaluation, settings=ReportSettings(resamples=200)))

    return of


def value(content, metric):
    return content["metrics"][metric]["value"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN + ",2.9\n",
        CLEAN + "Total,2.9\n",
        CLEAN.replace("1,0.9", "1\u200b,０．９\0"),
        "My results\n\n" + CLEAN.upper().replace("\n1,0.7", "\n\n1.0,0.7"),
        CLEAN.replace("\n1,", "\nYes,").replace("\n0,", "\nno,").replace("Yes", "YES", 1),
        CLEAN.replace("\n1,", "\nTB,").replace("\n0,", "\nnormal,"),
        CLEAN.replace("\n1,", "\na,").replace("\n0,", "\nb,").replace("score", "Prob_A"),
    ],
)
def test_tables_as_people_have_them(results, text):
    content = results(text)
    assert value(content, "auc") == pytest.approx(8 / 9)
    assert content["confusion"]["metrics"] == [[2, 1], [1, 2]]


def test_the_command_reads_xlsx_with_other_column_names(cli, tmp_path):
    table = {
        "Outcome": ["Poor", "Good"] * 4,
        "Risk": [8, 1, 7, 5, 3, 2, 9, 4],
        "MRN": [1, 2, 1, 2, 3, 4, 5, 6],
    }
    pd.DataFrame(table).to_excel(tmp_path / "a.xlsx", index=False)
    finished = cli(
        "report", tmp_path / "a.xlsx", "--out", tmp_path / "out", "--label-column", "outcome",
        "--column", "score=risk", "--column", "patient=mrn", "--positive", "poor", "--threshold", 5,
    )  # fmt: skip
    content = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert "0.875" in finished.out
    assert (content["positive_class"], content["units"]) == ("Poor", 6)
    assert (value(content, "auc"), value(content, "specificity"), value(content, "brier")) == (
        0.875,
        0.75,
        None,
    )
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "metrics.json",
        "report.html",
    ]


def test_the_threshold_outranks_the_prediction_column_which_outranks_one_half(results):
    text = "label,score,prediction\n1,0.9,0\n1,0.4,0\n0,0.2,1\n0,0.1,0\n"
    assert value(results(text, threshold=0.4), "sensitivity") == 1
    assert value(results(text), "sensitivity") == 0
    assert value(results(text.replace("prediction", "other")), "sensitivity") == 0.5


def test_missing_scores_and_labels_are_counted(results):
    content = results(CLEAN + "1,\n0,NA\n,0.3\n")
    assert (content["cases"], content["left_out"]) == (6, {"no score": 2, "no label": 1})
    assert "Left out of the metrics: 2 with no score, 1 with no label." in content["notes"]


def test_a_patient_column_is_found_by_its_usual_names(results):
    text = "Patient ID,label,score\na,1,0.9\nA,1,0.3\nb,1,0.8\n,0,0.4\n,0,0.1\n"
    content = results(text)
    assert (content["units"], content["metrics"]["auc"]["method"]) == (4, "clustered Newcombe")
    assert "taken as independent" in " ".join(results(CLEAN)["notes"])


@pytest.mark.parametrize("scored", [["edema", "no edema"], ["no edema", "edema"], ["no edema"]])
def test_the_finding_is_positive_whichever_columns_hold_the_scores(results, scored):
    edema = np.array([0.9, 0.8, 0.7, 0.1])
    table = {"label": ["edema", "edema", "no edema", "no edema"]}
    table |= {f"prob_{name}": edema if name == "edema" else 1 - edema for name in scored}
    content = results(pd.DataFrame(table).to_csv(index=False))
    assert content["positive_class"] == "edema"
    assert (value(content, "sensitivity"), value(content, "specificity")) == (1, 0.5)


def test_a_named_positive_class_needs_no_note(results):
    named = results("label,prob_cat,prob_dog\ncat,0.8,0.2\ndog,0.3,0.7\n", positive="cat")
    assert named["positive_class"] == "cat"
    assert "is taken as the positive" not in str(named)


def test_the_patients_that_medda_filled_in_are_not_taken_for_real(results):
    assert results("path,patient,label,score\na,a,1,0.9\nb,b,0,0.1\n")["unit"] == "case"
    assert results("patient,lesion_id,label,score\na,a,1,0.9\nb,b,0,0.1\n")["unit"] == "lesion"


def test_many_classes_go_to_the_highest_score(results):
    content = results("label,prob_a,prob_b,prob_c\nA,.6,.3,.1\nb,.2,.5,.3\nb,.1,.2,.7\n")
    assert content["confusion"]["metrics"] == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert "No case is labelled 'c'; means are over the other classes." in content["notes"]


@pytest.mark.parametrize("identity", ["path", "File name", "image_id", "ID", "MRN", "lesion_id"])
def test_a_baseline_is_paired_by_identity(results, identity):
    rows = ["a,1,0.9", "b,1,0.4", "c,0,0.6", "d,0,0.1", "e,0,0.2"]
    text, backwards = (
        "\n".join([f"{identity},label,score", *order]) for order in (rows, rows[::-1])
    )
    content = results(text, baseline=backwards.replace("0.2", ""))
    assert content["left_out"] == {"no score": 1}
    assert content["baseline"] == content["metrics"]


def test_a_baseline_may_have_other_column_names(results):
    theirs = NAMED.replace("label,score", "truth,risk")
    content = results(NAMED, baseline=theirs, label="truth", score="risk")
    assert content["baseline"] == content["metrics"]


def test_a_table_from_the_phantom_stays_synthetic(results):
    assert results("label,score,provenance\n1,0.9,SYNTHETIC\n0,0.1,SYNTHETIC\n")["synthetic"]
    assert not results(CLEAN)["synthetic"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("truth,score\n1,0.5\n", [], "--column label=NAME"),
        ("label,risk\n1,0.5\n", [], "--column score=NAME"),
        (CLEAN, ["--score-column", "scores"], "Did you mean 'score'"),
        ("label,score\nGood,0.1\nPoor,0.9\n", [], "--positive"),
        ("label,score\n1,0.1\n2,0.9\n", [], "--positive"),
        (CLEAN, ["--positive", "2"], "Unknown class '2'"),
        (CLEAN + "2,0.5\n", [], "rarest label, in row 8"),
        ("label,prob_cat,prob_dog\ncat,1,0\ndog,0,1\n", [], "--positive"),
        ("label,prob_0,prob_1\n0,1,0\nd,0,1\n", [], "row 3, column 'label': Unknown class 'd'"),
        ("label,prob_a,prob_b,prob_c\na,1,0,0\n", ["--threshold", 0.5], "need two"),
        (CLEAN + "1,high\n", [], "row 8: 'high'"),
        ("label,score\n1,\n0,\n", [], "no row with a score"),
        (CLEAN, ["--baseline", "a.csv"], "never paired by their order"),
        (NAMED.replace("b,", "a,"), ["--baseline", "a.csv"], "row 3 has the same id"),
        (NAMED.replace("b,1", "b,0"), ["--baseline", "named.csv"], "row 3 differ in the label"),
        (NAMED + "d,1,0.5\n", ["--baseline", "named.csv"], "row 5 is a case that named.csv lacks"),
        (NAMED.replace("b,1,0.4\n", ""), ["--baseline", "named.csv"], "that a.csv lacks"),
        (NAMED.replace("a,", "1.23457E+11,"), ["--column", "patient=id"], "was shortened"),
        (CLEAN + "1,85\n", [], "row 8: the score is not between 0 and 1"),
        (CLEAN + "#REF!,0.5\n", [], "row 8: '#REF!'"),
        (CLEAN, ["--column", "label"], "write ROLE=NAME"),
        (CLEAN, ["--subgroup", "ward"], "Unknown subgroup column 'ward'"),
        (CLEAN, ["--prevalence", 5], "--prevalence"),
        (CLEAN, ["--threshold", "nan"], "finite"),
        (CLEAN, ["--format", "htm"], "Did you mean 'html'"),
        (CLEAN, ["--gradcam"], "needs a run folder"),
        (CLEAN, ["--out", "."], "never overwritten"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(
    cli, tmp_path, monkeypatch, text, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(text)
    (tmp_path / "named.csv").write_text(NAMED)
    finished = cli("report", "a.csv", "--out", "out", *options)
    assert finished.status == 2
    assert message in finished.err
    assert not (tmp_path / "out").exists()


def test_a_report_that_fails_halfway_leaves_nothing_and_can_be_repeated(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text(CLEAN)
    options = {"out": tmp_path / "out", "formats": "csv,json", "resamples": 200}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("medda.reporting.formats.write_json", interrupt)
        medda.report(tmp_path / "a.csv", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
    medda.report(tmp_path / "a.csv", **options)
    assert (tmp_path / "out" / "metrics.json").is_file()


def test_rising_to_chance_is_not_called_help(tmp_path):
    labels = np.arange(400) % 2
    guesses = np.repeat(np.linspace(0.3, 0.7, 200), 2)
    for name, scores in (("new", guesses), ("old", guesses - 0.2 * labels)):
        pd.DataFrame({"label": labels, "score": scores}).to_csv(
            tmp_path / f"{name}.csv", index_label="id"
        )
    tables = {"predictions": tmp_path / "new.csv", "baseline": tmp_path / "old.csv"}
    results = medda.report(**tables, out=tmp_path / "out", formats="json", resamples=200).results
    assert results["differences"]["metrics"]["auc"]["low"] > 0
    assert results["verdict"]["outcome"] == "inconclusive"
    assert "at chance" in results["verdict"]["sentence"]
