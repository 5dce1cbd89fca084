import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medda.cli.summary import print_report
from medda.metrics.summary import HEADLINE
from medda.reporting.build import build_report
from medda.reporting.inputs.run_folder import read_run
from medda.reporting.results import compute
from medda.workflows.report import write_run_metrics, write_run_report
from tests.reporting.fabricated import SKIN, THRESHOLD, fabricate_run


def built(root, errors=None):
    return build_report(compute(read_run(root)), errors)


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
    print_report(run.report)
    printed = capsys.readouterr().out
    assert printed.startswith("Adaptation helped: AUC rose from")
    for expected in ("Baseline", "AdaBN", "Adapted (dsan)", "Transductive", "North"):
        assert expected in printed


def test_each_site_is_set_against_the_source(run):
    results = run.report.results
    north = results["subgroups"]["Site"]["North"]["metrics"]["auc"]["value"]
    name, _, auc, change, *_ = table_of(run.report, "sites").rows[0]
    assert (name, auc.value) == ("North", north)
    assert change == pytest.approx(north - results["source"]["metrics"]["auc"]["value"])


def test_the_case_flow_accounts_for_every_case(run):
    rows = {row[0]: row[1] for row in table_of(run.report, "data").rows}
    assert sum(rows.values()) == len(pd.read_csv(run.root / "cases.csv"))
    assert rows["Source: excluded, unreadable"] == 1


def test_the_methods_say_what_ran(run):
    methods = text_of(run.report, "Methods")
    for expected in (
        "resnet18.tv_in1k",
        "250 steps",
        "Youden",
        "whole patients",
        "Holm",
        "transductive",
    ):
        assert expected in methods


def test_harm_and_chance_are_said_first(tmp_path):
    content = write_run_metrics(fabricate_run(tmp_path, skill={"baseline": 2, "model": 0}))
    assert content["verdict"]["sentence"].startswith("Adaptation harmed: AUC fell")
    assert content["warnings"][0].startswith("Adapted (dsan) is no better than chance")


def test_constant_predictions_are_a_loud_warning(tmp_path, capsys):
    path = fabricate_run(tmp_path, skill={"model": 1}) / "predictions.csv"
    pd.read_csv(path).assign(prediction="NORMAL").to_csv(path, index=False)
    print_report(built(tmp_path))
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
    assert table_of(report, "sites").rows[-1][3] == pytest.approx(
        report.results["metrics"]["auc"]["value"] - 0.99
    )
    assert "Stress test" in text_of(report, "Summary")
    assert "external testing" not in (tmp_path / "report.html").read_text().lower()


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
from medda.reporting import build, exports
from medda.workflows.report import write_run_metrics
from medda.cli import main
for name in exports.FORMATS: exports.FORMATS.load(name)
write_run_metrics(pathlib.Path(sys.argv[1]))
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script, run.root], check=False).returncode == 0
