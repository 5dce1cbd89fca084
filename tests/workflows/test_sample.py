import json
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import medda
from medda.reporting.clinical.inputs import read_run
from medda.reporting.clinical.metrics_json import metrics_json
from tests.reporting.fabricated import SKIN, fabricate_run
from tests.workflows.vendor import fill, write_scores


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_scores(tmp_path / "scores.csv")


@pytest.fixture
def results(monkeypatch):
    """The content of metrics.json, without the time that figures take."""
    monkeypatch.setattr("medda.workflows.report._write", lambda one, *_: metrics_json(one))
    return lambda table, **options: medda.report(table, out="report", resamples=400, **options)


def draw(out="list.csv", n=100, purpose="testing", **options):
    return medda.sample("scores.csv", n=n, purpose=purpose, out=out, **options)


def test_a_worklist_is_blind_and_holds_whole_patients_who_stand_for_the_site(truth, cli):
    options = ["--n", 100, "--for", "testing", "--goal", "sensitivity=80%", "--out", "list.csv"]
    printed = cli("sample", "scores.csv", *options).out
    assert "takes labels for about" in printed
    assert "±" in printed
    table = pd.read_csv("list.csv", dtype={"patient": str})
    assert list(table)[:3] == ["path", "patient", "label"]
    assert "score" not in table
    assert table["label"].isna().all()
    assert table["patient"].value_counts().tolist() == [2] * 100
    assert table["sampling_weight"].sum() == pytest.approx(len(truth))
    scores = table["path"].map(truth.set_index("path")["score"])
    assert abs(scores.corr(table.index.to_series())) < 0.2


def test_labels_in_the_table_do_not_choose_the_patients(truth):
    blind = draw().table
    truth.to_csv("scores.csv", index=False)
    assert draw("again.csv").table.equals(blind)


def test_a_filled_worklist_gives_one_result_however_it_comes_back(truth, results):
    filled = pd.read_csv(fill(draw("list.xlsx").path, truth, "filled.csv"), dtype=str)
    found = results("filled.csv", goals={"sensitivity": 0.6, "specificity": 0.99})
    assert [one["verdict"] for one in found["acceptance"].values()] == ["met", "missed"]
    ill = filled[filled.label == "cancer"].merge(truth[["path", "score"]])
    weights = ill["sampling_weight"].astype(float)
    expected = weights[ill.score >= 0.5].sum() / weights.sum()
    assert found["metrics"]["sensitivity"]["value"] == pytest.approx(expected)

    filled.merge(truth[["path", "score"]]).to_csv("joined.csv", index=False)
    resaved = filled.sort_values("path").assign(patient=lambda rows: rows.patient.astype(int))
    resaved.to_csv("resaved.csv", index=False, sep=";")
    for other in (results("joined.csv"), results("scores.csv", labels="resaved.csv")):
        assert other["metrics"]["sensitivity"] == pytest.approx(found["metrics"]["sensitivity"])


def test_half_a_worklist_stands_for_the_site_too(truth, results):
    half = pd.read_csv(fill(draw().path, truth, "half.csv", rows=100), dtype=str)
    tidied = half.dropna().rename(columns=lambda name: name.replace("_", " ").title())
    tidied.to_csv("deleted.csv", index=False)
    found = results("half.csv", goals=["sensitivity=0.85"])
    assert (found["units"], found["left_out"]) == (50, {"no label": 100})
    assert found["acceptance"]["sensitivity"]["verdict"] == "undecided"
    assert found["acceptance"]["sensitivity"]["more_labels"] > 0
    assert results("deleted.csv")["metrics"] == found["metrics"]


@pytest.mark.parametrize("rows", [60, None])
def test_a_worklist_that_has_lost_its_sampling_columns_is_weighted_as_before(truth, results, rows):
    draw("other.csv", seed=1)
    filled = pd.read_csv(fill(draw().path, truth, "filled.csv", rows), dtype=str)
    draw("longer.csv", 200)
    expected = results("filled.csv")
    forms = {
        "bare.csv": filled[["path", "label"]],
        "by_patient.csv": filled[["patient", "label"]].dropna().drop_duplicates(),
        "named.csv": filled[["path", "label", "worklist"]],
    }
    for name, form in forms.items():
        form.to_csv(name, index=False)
    for how in ("inner", "left"):
        truth.drop(columns="label").merge(forms["bare.csv"], how).to_csv(f"{how}.csv", index=False)
    found = [results("scores.csv", labels=name) for name in forms]
    for one in (*found, results("inner.csv"), results("left.csv")):
        assert one["metrics"]["auc"] == pytest.approx(expected["metrics"]["auc"])
    assert not results("inner.csv", columns=["sampling_weight="])["weighted"]


def test_labels_that_only_overlap_a_worklist_are_not_taken_for_it(truth, results):
    for n in (100, 590):
        draw(f"{n}.csv", n)
    for size in (40, 300, len(truth)):
        truth[:size].to_csv("consecutive.csv", index=False)
        assert not results("consecutive.csv")["weighted"]


def test_a_bare_worklist_with_further_cases_is_refused(truth, results):
    is_listed = truth["path"].isin(draw().table["path"])
    pd.concat([truth[is_listed], truth[~is_listed][:10]]).to_csv("more.csv", index=False)
    with pytest.raises(medda.InputError, match="a table of its own"):
        results("more.csv")


def test_a_longer_worklist_keeps_the_labels_of_a_shorter(truth):
    longer = draw("longer.csv", 200, labels=fill(draw().path, truth, "filled.csv")).table
    assert (longer["label"] != "").sum() == 200


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[:4], "none in 4 of its 6 strata"),
        (lambda rows: rows.assign(label=""), "has no label yet"),
        (lambda rows: rows.assign(label=["cnacer", *rows.label[1:]]), r"dcm in a\.csv"),
        (lambda rows: rows.replace({"path": {rows.path[0]: "other.dcm"}}), "row 2 has a path that"),
        (lambda rows: rows.assign(patient=rows.patient[::-1].array), "is another patient's"),
        (
            lambda rows: rows.assign(sampling_stratum=rows.sampling_stratum[2:]),
            "a table of its own",
        ),
        (lambda rows: rows.assign(worklist=["testing-" + "0" * 12, *rows.worklist[1:]]), "mixes"),
    ],
)
def test_a_spoilt_worklist_is_refused(truth, results, spoil, message):
    spoil(pd.read_csv(fill(draw().path, truth, "a.csv"), dtype=str)).to_csv("a.csv", index=False)
    with pytest.raises(medda.InputError, match=message):
        results("scores.csv", labels="a.csv")


def test_patients_picked_for_training_are_never_tested_on(truth, results):
    picked = draw("train.csv", 40, "training")
    assert picked.table["patient"].nunique() == 40
    assert not set(draw(n=560).table["patient"]) & set(picked.table["patient"])
    with pytest.raises(medda.InputError, match="picked for training"):
        results(fill(picked.path, truth, "filled.csv"))
    truth[::-1].to_csv("copy.csv", index=False)
    assert results("copy.csv")["left_out"] == {"picked for training": 80}


def test_rare_disease_asks_for_confirmed_positives_which_can_be_reported_alone(truth, results):
    report = draw(goals=["sensitivity=0.9"], prevalence=0.01).report
    assert "179 confirmed positives" in str(report.sections[0].blocks)
    truth.query("label == 'cancer'")[["patient", "label"]].to_csv("registry.csv", index=False)
    found = results("scores.csv", labels="registry.csv", positive="cancer", goals="sensitivity=.8")
    assert found["acceptance"]["sensitivity"]["verdict"] == "met"


def test_a_workbook_keeps_text_as_text_and_hides_the_weights(truth):
    truth.assign(path="=" + truth["path"]).to_csv("scores.csv", index=False)
    sheet = openpyxl.load_workbook(draw("list.xlsx").path).active
    assert (sheet["A2"].data_type, sheet["B2"].value[0]) == ("s", "0")
    assert [sheet.column_dimensions[letter].hidden for letter in "CDE"] == [False, True, True]


def test_several_classes_are_weighted_and_can_each_have_a_goal(tmp_path, results, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = fabricate_run(tmp_path / "run", SKIN, skill={"model": 5}, patients=300)
    worklist = medda.sample(run, n=150, purpose="testing", out="list.csv", goals="ppv:mel=0.5")
    fill(worklist.path, pd.read_csv(run / "predictions.csv"), "filled.csv")
    found = results("filled.csv", goals=["sensitivity:MEL=0.5", "accuracy=0.7"])
    assert {one["verdict"] for one in found["acceptance"].values()} == {"met"}
    assert (found["weighted"], found["method"]) == (True, "dsan")


def test_a_runs_worklists_are_manifests(tiny_run, tmp_path, cli):
    truth = pd.read_csv(tiny_run.root / "predictions.csv")
    lists = {}
    for purpose, n in (("training", 6), ("testing", 20)):
        drawn = medda.sample(tiny_run.root, n=n, purpose=purpose, out=tmp_path / f"{purpose}.csv")
        lists[purpose] = fill(drawn.path, truth, drawn.path)
    refused = cli("evaluate", tiny_run.root, lists["training"], "--out", tmp_path / "out")
    assert "picked for training" in refused.err
    options = ["--goal", "auc=0.5", "--title", "Our: test", "--out", tmp_path / "out"]
    assert cli("evaluate", tiny_run.root, lists["testing"], *options).status == 0
    found = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (found["weighted"], found["cases"], list(found["acceptance"])) == (True, 20, ["auc"])
    assert read_run(tmp_path / "out").settings.title == "Our: test"

    short = medda.sample(tiny_run.root, n=12, purpose="testing", out=tmp_path / "short.csv").path
    pd.read_csv(fill(short, truth, short))[["path", "label"]].to_csv(short, index=False)
    for name, columns in {"restored": [], "as_they_are": ["sampling_weight="]}.items():
        medda.evaluate(tiny_run.root, short, out=tmp_path / name, columns=columns, formats="json")
        assert bool(read_run(tmp_path / name).cohort.sampling) == (not columns)
    assert "patients" in pd.read_csv(tmp_path / "restored/predictions.csv")["sampling_stratum"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--n 601", "only 1,200 cases from 600 patients"),
        ("--n 5", "at least 10"),
        ("--for tests", "Did you mean 'testing'"),
        ("--out list.pdf", ".csv or an .xlsx"),
        ("--out scores.csv", "never overwritten"),
        ("--goal sensitivity=90", "between 0 and 1"),
        ("--goal recall=0.9", "Unknown metric"),
        ("--goal sensitivity=0.9 --expect sensitivity=0.85", "no better than the goal"),
        ("--prevalence 2", "between 0 and 1"),
    ],
)
def test_bad_options_are_one_message_and_write_nothing(truth, cli, options, message):
    usual = ["--n", 10, "--for", "testing", "--out", "list.csv"]
    finished = cli("sample", "scores.csv", *usual, *options.split())
    assert (finished.status, message in finished.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["scores.csv"]


def test_a_worklist_from_another_computer_asks_for_its_scores(
    truth, results, monkeypatch, tmp_path
):
    fill(draw().path, truth, "filled.csv")
    monkeypatch.setenv("MEDDA_STATE", str(tmp_path / "elsewhere"))
    with pytest.raises(medda.InputError, match=r"add --labels filled\.csv"):
        results("filled.csv")
    pd.read_csv("filled.csv")[["path", "label", "worklist"]].to_csv("cut.csv", index=False)
    with pytest.raises(medda.InputError, match="Put the columns back"):
        results("scores.csv", labels="cut.csv")


def test_the_task_pages_commands_on_tables_run_without_torch(truth):
    truth.to_csv("labelled.csv", index=False)
    write_scores(Path("old_scanner.csv"), labelled=True, seed=1)
    shutil.copy(Path(medda.__file__).parents[1] / "docs" / "site-testing.md", "page.md")
    script = """
import pathlib, re, shlex, sys
import pandas as pd
from medda.cli import main
from tests.workflows.vendor import fill
text = pathlib.Path("page.md").read_text().replace("\\\\\\n", " ")
lines = [line for line in re.findall("^medda (.+)", text, re.MULTILINE) if "runs/" not in line]
assert len(lines) > 5
for words in map(shlex.split, lines):
    try:
        main(words + ["--format", "json", "--resamples", "200"] * (words[0] == "report"))
    except SystemExit as stop:
        assert not stop.code, words
    if words[0] == "sample" and (out := words[words.index("--out") + 1]).endswith("csv"):
        fill(out, pd.read_csv("labelled.csv"), out)
sys.exit("torch" in sys.modules)
"""
    root = str(Path(medda.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"],
        capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
