import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import medda
from benchmarks.serve.studies import radiograph
from medda.errors import InputError


def scores(count, seed, shift=0.0, **columns):
    rng = np.random.default_rng(seed)
    is_ill = rng.random(count) < 0.2
    score = 1 / (1 + np.exp(-(rng.normal(2 * is_ill - 1.0) + shift)))
    patients = [f"Roe{seed}x{number}" for number in range(count)]
    return pd.DataFrame({"patient": patients, "score": score, "label": is_ill, **columns})


@pytest.fixture
def monitor(tmp_path):
    def run(stream, reference=None, **options):
        stream.to_csv(tmp_path / "stream", index=False)
        if not isinstance(reference, Path):
            table, reference = (
                scores(1500, 0) if reference is None else reference,
                tmp_path / "usual",
            )
            table.to_csv(reference, index=False)
        options |= {"reference": reference, "formats": "json"}
        return medda.monitor(tmp_path / "stream", out=tmp_path / "out", **options).results

    return run


def signals(results):
    return {(alarm["signal"], alarm["device"]) for alarm in results["alarms"]}


def test_an_update_is_found_in_the_order_of_time_and_the_page_names_nobody(tmp_path, cli):
    days = pd.date_range("2025-01-01", periods=800, freq="6h")
    log = pd.concat([scores(500, 1, software="1.0"), scores(300, 2, 1.0, software="2<b>")])
    log = log.assign(StudyDate=days.strftime("%d.%m.%Y %H:%M")).sample(frac=1, random_state=0)
    log.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    scores(1500, 0).to_csv(tmp_path / "usual.csv", index=False)
    options = ("--reference", tmp_path / "usual.csv", "--threshold", 0.5, "--out")

    finished = cli("monitor", tmp_path / "log.csv", *options, tmp_path / "out")

    written = (tmp_path / "out" / "monitor.json").read_text()
    alarms = {alarm["signal"]: alarm for alarm in json.loads(written)["alarms"]}
    assert finished.status == 3
    assert (alarms["new_software"]["row"], alarms["new_software"]["date"]) == (501, "2025-05-06")
    for signal in ("score", "flag_rate", "specificity"):
        assert 500 < alarms[signal]["row"] < 750
        assert abs(alarms[signal]["began_row"] - 501) < (15 if signal == "score" else 60)
    page = (tmp_path / "out" / "monitor.html").read_text()
    assert "2&lt;b&gt;" in page
    assert "Roe" not in page + written + finished.out
    steady = cli("monitor", tmp_path / "usual.csv", *options, tmp_path / "o", "--format", "json")
    assert steady.status == 0


def test_a_device_is_not_new_because_another_export_spells_it_otherwise(monitor):
    reference = scores(300, 0, device="Müller CR", software="2.1")
    assert not signals(monitor(scores(300, 1, device="MU\u0308LLER CR", software="2,1"), reference))


def test_a_failed_formula_is_no_device(monitor):
    with pytest.raises(InputError, match="spreadsheet's error"):
        monitor(scores(30, 1, device="#REF!"))


def test_a_small_device_is_named_and_so_is_a_new_one(monitor):
    reference = pd.concat([scores(1200, 0, device="big"), scores(300, 1, device="small")])
    parts = [scores(1900, 2, device="big"), scores(100, 3, 2, device="small")]
    stream = pd.concat([pd.concat(parts).sample(frac=1, random_state=0), scores(1, 4, device="x")])
    found = signals(monitor(stream, reference))
    assert {("score", "small"), ("new_device", "x")} <= found
    assert "big" not in {device for _, device in found}


def test_a_device_that_always_saw_sicker_patients_is_no_change(monitor):
    def site(seed):
        parts = [scores(1000, seed, device="fixed"), scores(500, seed + 1, 1.5, device="ward")]
        return pd.concat(parts).sample(frac=1, random_state=0)

    assert monitor(site(2), site(0).drop(columns="device"))["alarms"] == []


def test_one_patients_many_images_count_once(monitor):
    stream = scores(600, 1)
    stream.loc[100:400:2, ["patient", "score"]] = "bed 4", 0.99
    assert monitor(stream)["alarms"] == []


def test_rows_without_a_result_are_a_signal(monitor):
    stream = scores(600, 1)
    stream.loc[300::3, "score"] = np.nan
    assert signals(monitor(stream)) == {("refusals", None)}


def test_since_starts_afresh(monitor):
    stream = pd.concat([scores(200, 1, 2, date="2025-01-01"), scores(200, 2, date="2025-02-01")])
    results = monitor(stream, since="2025-01-15")
    assert (results["rows"], results["alarms"]) == (200, [])


def test_late_labels_give_results_over_time(monitor, tmp_path):
    stream = scores(400, 1, accession=[f"00{number}" for number in range(400)])
    stream["score"] = np.where(stream["label"] & (stream.index < 200), 0.9, 0.1)
    late = pd.DataFrame({"Accession No": range(401), "truth": [*stream.pop("label") * 1, 1]})
    late.to_csv(tmp_path / "late.csv", index=False)
    options = {"labels": tmp_path / "late.csv", "columns": ["label=truth"], "threshold": 0.5}
    results = monitor(stream, **options)
    sensitivities = [period["metrics"]["sensitivity"]["value"] for period in results["periods"]]
    assert sensitivities == [1] * 4 + [0] * 4
    assert ("sensitivity", None) in signals(results)
    assert "without a score: 1 of 401" in results["notes"][0]


def test_several_classes(monitor):
    def table(seed, lean):
        shares = np.random.default_rng(seed).dirichlet([1, 1, lean], 600)
        return pd.DataFrame(shares, columns=["prob_a", "prob_b", "prob_c"]).assign(label="")

    alarms = monitor(table(1, 3), table(0, 1))["alarms"]
    assert ("c", "rose") in {(alarm["class"], alarm["direction"]) for alarm in alarms}


@pytest.mark.parametrize("changed", [False, True])
def test_a_model_stands_for_its_sites_scores(monitor, tiny_run, changed):
    own = pd.read_csv(tiny_run.root / "predictions.csv").filter(regex="^pr")
    drawn = own.query("prediction == 'PNEUMONIA'") if changed else own
    results = monitor(drawn.sample(500, replace=True, random_state=0), reference=tiny_run.root)
    assert (("flag_rate", None) in signals(results)) == bool(results["alarms"]) == changed


def test_the_services_log_is_read_as_it_is_and_without_torch(tiny_run, chests, tmp_path):
    (tmp_path / "in").mkdir()
    for number, part in enumerate(["CHEST", "KNEE"]):
        content = radiograph(chests["NORMAL"], number, BodyPartExamined=part)
        (tmp_path / "in" / part).write_bytes(content)
    medda.serve(tiny_run.root, inbox=tmp_path / "in", outbox=tmp_path / "out", wait=0, once=True)
    script = (
        "import sys, medda; _, log, model, out = sys.argv; "
        "page = medda.monitor(log, reference=model, out=out, formats='json'); "
        "assert page.results['rows'] == 2 and 'torch' not in sys.modules"
    )
    places = [tmp_path / "out" / "log.csv", tiny_run.root, tmp_path / "page"]
    subprocess.run([sys.executable, "-c", script, *places], check=True)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"reference": scores(5, 0)}, "at least 20"),
        ({"false_alarms": 5}, "between 0 and 1"),
        ({"since": "2025-01-01"}, "no row with a date"),
        ({"columns": ["score=risk"]}, "Unknown column 'risk'"),
    ],
)
def test_bad_input_leaves_nothing(monitor, tmp_path, options, problem):
    with pytest.raises(InputError, match=problem):
        monitor(scores(50, 1), **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("site", ["A", "A_after_update", "B"])
def test_real_changes_in_mammography(monitor, real_data, site):
    first, stream = (pd.read_csv(real_data / f"scores/mammography/{n}.csv") for n in ("A", site))
    # The files are sorted, with the cancers together.
    first, stream = (_patients_shuffled(table) for table in (first, stream))
    reference, rest = first[:6440], first[6440:]
    stream = rest if site == "A" else stream[: 4 * 200]
    columns = {"score": "pred1", "patient": "id", "label": "malignant"}
    found = signals(monitor(stream, reference, columns=columns))
    assert (("score", None) in found) == bool(found) == (site != "A")


def _patients_shuffled(table):
    order = np.random.default_rng(0).permutation(table["id"].unique().tolist())
    return table.set_index("id").loc[order].reset_index()
