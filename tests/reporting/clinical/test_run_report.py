import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import medda
from medda.cli.summary import print_summary
from medda.metrics.summary import HEADLINE
from medda.reporting.clinical.inputs import read_run
from medda.reporting.clinical.report import build_report
from medda.workflows.report import write_run_metrics, write_run_report
from tests.reporting.fabricated import SKIN, THRESHOLD, fabricate_run


def built(root, errors=None):
    return build_report(read_run(root), errors)


def table_of(report, name):
    return next(table for table in report.tables if table.name == name)


def text_of(report, title):
    section = next(section for section in report.sections if section.title == title)
    return " ".join(getattr(block, "text", "") for block in section.blocks)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = fabricate_run(tmp_path_factory.mktemp("run"))
    return SimpleNamespace(root=root, report=write_run_report(root))


def test_metrics_json_scores_each_model(run):
    content = json.loads((run.root / "metrics.json").read_text())
    files = {
        "metrics": "predictions",
        "baseline": "baseline/predictions",
        "adabn": "baseline/adabn_predictions",
    }
    for key, name in files.items():
        table = pd.read_csv(run.root / f"{name}.csv")
        auc = content[key]["auc"]
        assert auc["value"] == pytest.approx(roc_auc_score(table.label, table.prob_PNEUMONIA))
        assert list(auc) == ["value", "low", "high", "method"]
        assert content[key]["accuracy"]["value"] == pytest.approx(
            (table.label == table.prediction).mean()
        )
    assert content["metrics"]["auc"]["method"] == "clustered bootstrap"
    assert (content["threshold"], content["units"], content["transductive"]) == (
        THRESHOLD,
        80,
        True,
    )
    assert content["verdict"]["outcome"] == "helped"


def test_metrics_alone_are_the_same_and_leave_no_page(run, tmp_path):
    assert write_run_metrics(fabricate_run(tmp_path)) == run.report.results
    assert not (tmp_path / "report.html").exists()


def test_the_terminal_shows_the_verdict_the_models_and_the_sites(run, capsys):
    print_summary(run.report)
    printed = capsys.readouterr().out
    assert printed.startswith("Adaptation helped: AUC rose from")
    for expected in ("Baseline", "AdaBN", "Adapted (dsan)", "Transductive", "North"):
        assert expected in printed


def test_each_site_is_set_against_the_source(run):
    results = run.report.results
    north = results["subgroups"]["Site"]["North"]["metrics"]["auc"]["value"]
    name, _, auc, change, *_ = table_of(run.report, "sites").rows[0]
    assert (name, auc.value) == ("North", north)
    assert change.value == pytest.approx(north - results["source"]["metrics"]["auc"]["value"])


def test_the_case_flow_accounts_for_every_case(run):
    rows = {row[0]: row[1] for row in table_of(run.report, "data").rows}
    assert sum(rows.values()) == len(pd.read_csv(run.root / "cases.csv"))
    assert rows["Source: excluded, unreadable"] == 1


def test_the_methods_say_what_ran(run):
    methods = text_of(run.report, "Methods")
    for expected in (
        "backbone resnet18. It started from the weights in a local file",
        "AUC, which is medda's default",
        "250 steps",
        "Youden",
        "whole patients",
        "Holm",
        "transductive",
    ):
        assert expected in methods


def rewrite(path, **changes):
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | changes))


def test_a_return_to_the_baseline_is_not_called_adapted(tmp_path):
    fabricate_run(tmp_path, skill={"baseline": 2, "model": 2})
    shutil.copy(tmp_path / "baseline/predictions.csv", tmp_path)
    rewrite(tmp_path / "model/model.json", sites=["target", "source"], method="source_only")
    report = built(tmp_path)
    assert "the predictions are the baseline's" in report.verdict["sentence"]
    assert table_of(report, "summary").header[-1] == "Not adapted (dsan)"
    assert "the unadapted model was kept" in text_of(report, "Methods")
    assert "checkpoints" not in text_of(report, "Methods")


def test_a_source_free_run_does_not_claim_the_originals_source_results(tmp_path):
    report = built(fabricate_run(tmp_path, labelled=False, command="adapt", method="shot"))
    assert list(report.results["source"]) == ["baseline"]
    assert table_of(report, "source").header == ["Metric", "As first trained"]
    assert "chosen before adaptation" in text_of(report, "Methods")
    assert "tv_in1k" not in report.subtitle + text_of(report, "Methods")


def with_errors(root, wanted=None, **errors):
    """A run in which each model gets the first so many cases of each class wrong."""
    fabricate_run(root, skill={"model": 2, "baseline": 2}, patients=240)
    table = pd.read_csv(root / "predictions.csv")
    place, is_ill = table.groupby("label").cumcount(), table.label == "PNEUMONIA"
    for role, (missed, false_alarms) in errors.items():
        is_wrong = place < np.where(is_ill, missed, false_alarms)
        called = np.where(is_ill != is_wrong, "PNEUMONIA", "NORMAL")
        folder = root / "baseline" if role == "baseline" else root
        table.assign(prediction=called).to_csv(folder / "predictions.csv", index=False)
    if wanted:
        decision = {"positive_class": "PNEUMONIA", "threshold": THRESHOLD, "wanted": wanted}
        rewrite(root / "model/model.json", decision=decision | {"rule": "sensitivity"})
    return root


def test_a_trade_states_the_fall_first_and_then_the_gain(tmp_path):
    verdict = write_run_metrics(with_errors(tmp_path, baseline=(0, 90), model=(20, 5)))["verdict"]
    assert (verdict["outcome"], verdict["fell"]) == ("mixed", ["sensitivity"])
    assert verdict["rose"] == ["balanced_accuracy", "specificity"]
    assert verdict["sentence"].startswith("The result is mixed: sensitivity fell from 1.000 to")
    assert "; but balanced accuracy rose" in verdict["sentence"]


def test_a_lost_goal_is_a_harm_in_every_format(tmp_path, capsys):
    root = with_errors(tmp_path / "run", 0.9, baseline=(0, 90), model=(50, 5))
    report = medda.report(root, out=tmp_path / "out", formats="json,csv,latex")
    assert report.verdict["wanted"] == {"metric": "sensitivity", "value": 0.9, "met": False}
    print_summary(report)
    files = ("metrics.json", "tables/verdict.csv", "tables.tex")
    texts = [(tmp_path / "out" / name).read_text(encoding="utf-8") for name in files]
    for text in (*texts, capsys.readouterr().out.partition("\n")[0]):
        assert "Adaptation harmed: sensitivity fell from 1.000" in text
        assert "misses the wanted 0.9" in text


@pytest.mark.parametrize(("wanted", "outcome"), [(0.9, "missed"), (0.5, None)])
def test_a_goal_is_judged_without_a_baseline_too(tmp_path, wanted, outcome):
    shutil.rmtree(with_errors(tmp_path, wanted, model=(50, 5)) / "baseline")
    assert write_run_metrics(tmp_path)["verdict"]["outcome"] == outcome


def test_a_class_that_is_lost_is_named_though_the_mean_rose(tmp_path):
    path = fabricate_run(tmp_path, SKIN, skill={"baseline": 1.5, "model": 5}, patients=300)
    table = pd.read_csv(path / "predictions.csv")
    table.replace({"prediction": {"mel": "nv"}}).to_csv(path / "predictions.csv", index=False)
    verdict = write_run_metrics(path)["verdict"]
    assert verdict["sentence"].startswith("The result is mixed: sensitivity for 'mel' fell")
    assert "but AUC rose" in verdict["sentence"]


def test_harm_and_chance_are_said_first(tmp_path):
    content = write_run_metrics(fabricate_run(tmp_path, skill={"baseline": 2, "model": 0}))
    assert content["verdict"]["sentence"].startswith("Adaptation harmed: AUC fell")
    assert content["warnings"][0].startswith("Adapted (dsan) is no better than chance")


def test_a_good_score_on_few_patients_is_doubted_and_not_denied(tmp_path):
    content = write_run_metrics(fabricate_run(tmp_path, skill={"model": 9}, patients=6))
    assert "may be no better than chance: AUC 1.000" in content["warnings"][0]


def test_constant_predictions_are_a_loud_warning(tmp_path, capsys):
    path = fabricate_run(tmp_path, skill={"model": 1}) / "predictions.csv"
    pd.read_csv(path).assign(prediction="NORMAL").to_csv(path, index=False)
    print_summary(built(tmp_path))
    assert "WARNING: Adapted (dsan): EVERY PREDICTION IS THE SAME" in capsys.readouterr().out


def test_an_unlabelled_target_gives_source_results_and_predictions(tmp_path):
    report = built(fabricate_run(tmp_path, labelled=False))
    assert {report.results["metrics"][name]["value"] for name in HEADLINE} == {None}
    assert report.results["source"]["metrics"]["auc"]["value"] > 0.9
    counts = pd.read_csv(tmp_path / "predictions.csv").prediction.value_counts()
    assert {row[0]: row[-1] for row in table_of(report, "predicted_classes").rows} == dict(counts)


def test_an_evaluation_recalls_the_source_from_the_card(tmp_path):
    fabricate_run(
        tmp_path,
        SKIN,
        skill={"model": 2},
        command="evaluate",
        transductive=False,
        simulated_shift=True,
    )
    report = write_run_report(tmp_path)
    assert "baseline" not in report.results
    assert report.results["verdict"]["outcome"] is None
    assert list(report.results["per_class"]) == list(SKIN)
    assert table_of(report, "sites").rows[-1][3].value == pytest.approx(
        report.results["metrics"]["auc"]["value"] - 0.99
    )
    assert "Stress test" in text_of(report, "Summary")
    assert "external testing" not in (tmp_path / "report.html").read_text().lower()


def without_target(root, scored):
    """What `train` leaves without a target, having scored the domain `source` or `test`."""
    record = {"method": "source_only", "transductive": False, "fingerprints": {"source": "5f3a"}}
    fabricate_run(root, skill={"model": 2}, **record)
    rewrite(root / "model/model.json", sites=["source"], method="source_only")
    cases = pd.read_csv(root / "cases.csv")
    if scored == "source":
        (root / "source_predictions.csv").replace(root / "predictions.csv")
        cases = cases[cases.domain == "source"]
    cases.replace({"target": "test", "adaptation": "test"}).to_csv(root / "cases.csv", index=False)
    return built(root)


def everything_said(report):
    return str([(one.title, one.blocks) for one in report.sections]).lower()


def test_a_run_without_a_target_is_internal_validation(tmp_path):
    report = without_target(tmp_path, "source")
    assert report.title == "Internal validation report"
    opening = "Internal validation on held-out patients of the source: AUC is"
    assert report.verdict["sentence"].startswith(opening)
    assert "another site may be lower" in report.results["notes"][0]
    assert report.results["source"] == {}  # It would be set against itself.
    assert "target" not in everything_said(report)
    assert "adapt" not in everything_said(report)


def test_a_test_site_without_a_target_is_set_against_the_source(tmp_path):
    report = without_target(tmp_path, "test")
    assert "AUC less source" in table_of(report, "sites").header
    assert table_of(report, "summary").header == ["Metric", "Source-only"]
    for word in ("internal validation", "target", "adapt"):
        assert word not in everything_said(report)


def test_a_subgroup_that_the_recipe_misnames_does_not_cost_the_run_its_report(run, tmp_path):
    shutil.copytree(run.root, tmp_path / "run")
    (tmp_path / "run" / "recipe.yaml").write_text("report: {subgroups: [ward], resamples: 200}")
    assert "no subgroup column 'ward'" in write_run_metrics(tmp_path / "run")["warnings"][0]


def test_gradcam_is_drawn_on_request_only(run, tmp_path):
    views = [("Baseline", "NORMAL", 0.9, np.eye(8)), ("Adapted", "NORMAL", 0.8, np.eye(8))]
    error = SimpleNamespace(image=np.zeros((8, 8, 1), np.uint8), label="PNEUMONIA", views=views)
    report = built(fabricate_run(tmp_path, skill={"model": 1}, labelled=False), [error])
    assert "<image" in report.figures["gradcam_1"]
    assert "NORMAL, 0.80" in report.figures["gradcam_1"]
    assert not any("<image" in svg for svg in run.report.figures.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "0.3"], "fixed beforehand"),
        (["--baseline", "x.csv"], "baseline of its own"),
    ],
)
def test_a_run_keeps_its_own_choices(run, cli, tmp_path, options, message):
    finished = cli("report", run.root, "--out", tmp_path, *options)
    assert finished.status == 2
    assert message in finished.err


def test_torch_is_never_imported(run):
    script = """
import pathlib, sys
from medda.reporting import formats
from medda.reporting.clinical import report
from medda.workflows.report import write_run_metrics
from medda.cli import main
for name in formats.FORMATS: formats.FORMATS.load(name)
write_run_metrics(pathlib.Path(sys.argv[1]))
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script, run.root], check=False).returncode == 0
