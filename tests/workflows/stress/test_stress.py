import json
import shutil

import pandas as pd
import pytest

import medda
from medda.errors import InputError
from medda.files import cache_folder
from medda.metrics.estimate import Estimate
from medda.reporting.formats.html import to_html
from medda.workflows.stress import StressTest, read_floors, read_severities, suited_to
from medda.workflows.stress.curves import METRICS, Curves
from tests.toy import train_tiny, write_sites
from tests.workflows.outputs import text_of


def values(metrics):
    return [metrics[name]["value"] for name in METRICS]


def made_up_result(aucs, positive_class="ill"):
    """Blur lowers the AUC as given, from clean to severity 5, and nothing else."""
    steady = dict.fromkeys(METRICS, Estimate(0.9, 0.8, 1, "bootstrap"))
    clean, *rest = (steady | {"auc": Estimate(auc, None, None, "none")} for auc in aucs)
    curves = Curves("model", "dsan", "target", clean, {"blur": dict(enumerate(rest, 1))})
    parameters = {"blur": {severity: {"sigma_percent": 1.0} for severity in range(1, 6)}}
    floors = read_floors(0.8)
    return StressTest([curves], parameters, floors, positive_class, 9, 9, "patient", 0, False, [])


def test_figures_equal_those_of_evaluating_a_corrupted_copy(tiny_run, tmp_path):
    medda.stress(tiny_run.root, tiny_run.target, out=tmp_path / "s", corruptions="bit_depth:5")
    (model,) = json.loads((tmp_path / "s/stress.json").read_text())["models"]
    medda.corrupt(tiny_run.target, "bit_depth:5", out=tmp_path / "copy")
    found = {
        tiny_run.target: model["clean"],
        tmp_path / "copy": model["corrupted"]["bit_depth"]["5"],
    }
    for data, metrics in found.items():
        medda.evaluate(tiny_run.root, data, out=(out := tmp_path / f"{data.name}_evaluated"))
        expected = json.loads((out / "metrics.json").read_text())["metrics"]
        assert values(metrics) == pytest.approx(values(expected))


def test_two_models_side_by_side_with_nothing_cached(cli, tiny_run, tmp_path):
    cached = set(cache_folder("pixels").rglob("*"))
    finished = cli(
        *("stress", tiny_run.root, tiny_run.target, "--against", tiny_run.root / "baseline"),
        *(
            "--with",
            "gaussian_noise",
            "collimation:5",
            "--floor",
            "auc=0.99",
        ),
        *("--format", "all", "--out", tmp_path / "s"),
    )
    assert finished.status == 0
    assert "stress test" in finished.out
    assert set(cache_folder("pixels").rglob("*")) == cached

    table = pd.read_csv(tmp_path / "s/stress.csv")
    assert len(table) == 2 * 3 * (6 + 2)
    assert (table.low <= table.value).all()
    assert (table.value <= table.high).all()
    for model in json.loads((tmp_path / "s/stress.json").read_text())["models"]:
        rows = table[(table.model == model["name"]) & (table.corruption == "gaussian_noise")]
        auc = rows[rows.metric == "auc"].set_index("severity").value
        assert auc[5] < auc[0]
        assert model["first_below_floor"]["gaussian_noise"]["auc"] == auc[auc < 0.99].index.min()
    assert "source_only" in (tmp_path / "s/stress.html").read_text()
    assert (tmp_path / "s/stress.pdf").exists()
    assert not any("target_000" in text_of(path) for path in (tmp_path / "s").rglob("*.*"))


@pytest.mark.parametrize(
    ("aucs", "cell", "sentence"),
    [
        ([0.9, 0.8, 0.79, 0.85, 0.6, 0.5], "at severity 2 (0.790)", "first at severity 2: blur"),
        ([0.7, 0.9, 0.9, 0.9, 0.9, 0.9], "when clean (0.700)", "in AUC even on the clean images"),
        ([0.9, 0.9, 0.9, 0.9, 0.9, 0.8], "never (lowest 0.800)", "misses no floor"),
    ],
)
def test_the_breaking_point_is_the_first_severity_under_the_floor(aucs, cell, sentence):
    result = made_up_result(aucs)
    (row,) = result.report.tables[0].rows
    assert row == ("blur", cell, "never (lowest 0.900)", "never (lowest 0.900)")
    assert sentence in result._repr_html_()


def test_a_class_name_stays_text_and_missing_values_are_drawn_as_gaps():
    page = to_html(made_up_result([0.9, None, 0.8, 0.7, 0.6, 0.5], "<script>").report)
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_floors_and_generators_are_read_as_typed():
    expected = {"auc": 0.9, "sensitivity": 0.7, "specificity": 0.7}
    assert read_floors(["AUC = 0.9", "0.7"]) == expected
    assert read_floors({"sensitivity": 0.95}) == {
        "auc": 0.8,
        "sensitivity": 0.95,
        "specificity": 0.8,
    }
    wanted = read_severities(["Blur, gamma:4", "gamma:2"])
    assert wanted == {"blur": [1, 2, 3, 4, 5], "gamma": [2, 4]}
    assert {"jpeg", "gibbs", "hair", "low_dose"} & suited_to("mri").keys() == {"jpeg", "gibbs"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"floor": 80}, "from 0 to 1"),
        ({"floor": "0,8"}, "such as 0.85"),
        ({"floor": "sensitivty=0.9"}, "Did you mean 'sensitivity'"),
        ({"corruptions": "blurr"}, "Did you mean 'blur'"),
        ({"corruptions": "gamma:gamma=2"}, "steps through severities"),
        ({"against": "nowhere"}, "nowhere holds no medda model"),
        ({"formats": "pfd"}, "Did you mean 'pdf'"),
        ({"seed": -1}, "--seed"),
        ({"device": "cpuu"}, "Did you mean 'cpu'"),
    ],
)
def test_bad_options_are_refused(tiny_run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        medda.stress(tiny_run.root, tiny_run.target, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_of_the_source_only_its_test_split_is_scored(tiny_run, tmp_path):
    result = medda.stress(tiny_run.root, tiny_run.source, out=tmp_path, corruptions="blur:1")
    assert result.cases == len(pd.read_csv(tiny_run.root / "source_predictions.csv"))
    assert "used in training" in " ".join(result.notes)
    assert {path.name for path in tmp_path.iterdir()} == {
        "stress.html",
        "stress.json",
        "stress.csv",
    }


def test_unlabelled_cases_are_counted_or_refused(tiny_run, tmp_path):
    paths = sorted(tiny_run.target.rglob("*.png"))
    labels = [path.parent.name.lower() for path in paths[:-3]] + [""] * 3
    pd.DataFrame({"path": paths, "label": labels}).to_csv(tmp_path / "cases.csv", index=False)
    options = {"out": tmp_path / "s", "corruptions": "blur:1", "formats": "json"}
    with pytest.raises(InputError, match="no labels"):
        medda.stress(tiny_run.root, tiny_run.target / "NORMAL", **options)
    pd.DataFrame({"path": paths, "label": "normal"}).to_csv(tmp_path / "one.csv", index=False)
    with pytest.raises(InputError, match="labelled images of two or more classes"):
        medda.stress(tiny_run.root, tmp_path / "one.csv", **options)
    result = medda.stress(tiny_run.root, tmp_path / "cases.csv", **options)
    assert result.cases == len(paths) - 3
    assert "Cases with no label, which were left out: 3." in result.notes


def test_several_classes_are_averaged_over_those_present(tmp_path):
    sites = write_sites(tmp_path, classes=("a", "b", "c"))
    train_tiny(sites, tmp_path / "run", {"train.baseline": False, "train.steps": 4})
    shutil.rmtree(sites.target / "b")
    result = medda.stress(tmp_path / "run", sites.target, out=tmp_path / "s", corruptions="blur:1")
    assert (result.positive_class, result.cases) == (None, 32)
    assert "Classes with no case here, which the means leave out: b." in result.notes
    assert "mean over the classes" in (tmp_path / "s/stress.html").read_text()


def test_a_model_of_another_task_is_refused(tiny_run, tmp_path):
    card = shutil.copytree(tiny_run.root / "model", tmp_path / "other") / "model.json"
    card.write_text(card.read_text().replace("PNEUMONIA", "EFFUSION"))
    with pytest.raises(InputError, match="cannot be compared"):
        medda.stress(tiny_run.root, tiny_run.target, out=tmp_path / "s", against=card.parent)
