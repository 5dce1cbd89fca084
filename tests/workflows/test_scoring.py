"""Scoring without torch, and in bf16."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import medda
from medda.data.pixels import require_pixels
from medda.data.sources import read_cases
from medda.files import cache_folder
from medda.findings import Findings
from medda.label_space import Decision
from medda.models.graph import Graph
from medda.models.network import Network
from medda.models.runtime import has_bf16
from medda.runs.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from medda.workflows import scoring
from medda.workflows.rescoring import FIRST_CHECKED, Rescoring, Scores
from medda.workflows.scoring import SavedModel, Scorer
from tests.models.untrained import make_card, make_model

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"


@pytest.fixture
def model(tiny_run, tmp_path):
    return Path(shutil.copytree(tiny_run.root / "model", tmp_path / "model"))


def graph_of(folder):
    saved = SavedModel.open(folder)
    return Graph.of(saved.folder, saved.card)


def by_both(folder, images, site=None):
    saved = SavedModel.open(folder, site, "cpu")
    pixels = require_pixels(read_cases(images).refs, saved.card.preprocessing)
    assert graph_of(folder)
    return saved.scorer(len(pixels)).score(pixels)(), Scorer.of(saved.load()).score(pixels)()


@pytest.mark.parametrize("site", ["source", "target"])
def test_the_engine_gives_torchs_logits_and_margins(tiny_run, site):
    ours, theirs = by_both(tiny_run.root, tiny_run.target, site)
    assert_allclose(ours.logits, theirs.logits, atol=1e-4)
    assert_allclose(ours.margins, theirs.margins, atol=1e-4)
    assert theirs.margins.std() > 1e-3


def test_chunks_that_overlap_in_the_engine_keep_their_own_scores(tiny_run):
    saved = SavedModel.open(tiny_run.root, device="cpu")
    pixels = require_pixels(read_cases(tiny_run.target).refs, saved.card.preprocessing)
    chunks = map(pixels.select, np.split(np.arange(32), [3, 12, 13, 25]))
    scorer = saved.scorer(32)
    scored, parts = zip(*scorer.each(chunks), strict=True)
    assert list(map(len, scored)) == list(map(len, parts)) == [3, 9, 1, 12, 7]
    assert_allclose(np.concatenate(parts), scorer(pixels), atol=1e-6)
    assert list(scorer.each([])) == []


def test_a_model_scores_with_neither_torch_nor_a_cache_nor_a_usage_report(
    tiny_run, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path / "cache"))
    program = (
        "import sys, medda; print(len(medda.predict(*sys.argv[1:], device='cpu')),"
        "*{'torch', 'monai', 'sklearn', 'openvino_telemetry'} & set(sys.modules))"
    )
    finished = subprocess.run(
        [sys.executable, "-c", program, model, tiny_run.target], capture_output=True, check=True
    )
    assert finished.stdout.split() == [b"32"]
    assert not (tmp_path / "cache").exists()


def test_a_graph_holds_no_weights_and_no_path(model):
    content = graph_of(model).content
    assert len(content) < (model / WEIGHTS_FILE).stat().st_size / 10
    assert b".py" not in content


def test_a_damaged_graph_is_made_again(tiny_run, model, graphs):
    [path] = model.glob("graph-*")
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"Relu", b"Tanh"))
    assert graph_of(model) is None
    with graphs():
        assert graph_of(model).content == sound


def test_an_adapted_model_inherits_its_parent_s_graph(tiny_run, tmp_path):
    options = {"method": "adabn", "overrides": {"report.resamples": 200}}
    run = medda.adapt(tiny_run.root, tiny_run.target, **options, out=tmp_path / "run")
    assert graph_of(run.folder).content == graph_of(tiny_run.root).content


def test_another_models_graph_is_not_used(model, tmp_path):
    make_model(make_card()).save(tmp_path / "other")
    shutil.copy(*model.glob("graph-*"), tmp_path / "other")
    assert graph_of(tmp_path / "other") is None


def test_a_card_that_names_other_sites_than_its_weights_hold_is_refused(tiny_run, model, graphs):
    card = SavedModel.open(model).card
    card.model_copy(update={"sites": ("target",)}).write(model / CARD_FILE)
    with graphs(), pytest.raises(medda.InputError, match="layers are not"):
        medda.predict(model, tiny_run.target, device="cpu")


def test_damaged_weights_are_refused_beside_a_sound_graph(tiny_run, model):
    content = (model / WEIGHTS_FILE).read_bytes()
    (model / WEIGHTS_FILE).write_bytes(content[:-4000] + bytes(4000))
    with pytest.raises(medda.InputError, match="checksum"):
        medda.predict(model, tiny_run.target, device="cpu")


def test_a_format_1_model_gets_its_graph_in_the_cache_and_keeps_its_probabilities(graphs, tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "model", tmp_path / "model"))
    before = sorted(folder.iterdir())
    with graphs():
        ours, theirs = by_both(folder, FORMAT_1 / "images")
        assert sorted(folder.iterdir()) == before
        content = (folder / WEIGHTS_FILE).read_bytes()
        (folder / WEIGHTS_FILE).write_bytes(content[:-400_000] + bytes(400_000))
        with pytest.raises(medda.InputError, match="zeros"):
            graph_of(folder)
    assert_allclose(ours.logits, theirs.logits, atol=1e-4)


@pytest.mark.parametrize("any_image", [False, True])
def test_a_model_that_cannot_refuse_an_image_says_so_only_where_it_is_to(any_image, caplog):
    SavedModel.open(FORMAT_1, device="cpu").scorer(1, any_image=any_image)
    assert ("will answer for any picture" in caplog.text) != any_image


def test_a_network_that_traces_otherwise_than_it_runs_is_left_to_torch(
    graphs, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        Network, "forward", lambda _, x: x.mean(dim=(1, 2))[:, :2] + torch.compiler.is_exporting()
    )
    with graphs():
        make_model(make_card(width=5)).save(tmp_path / "model")
        assert graph_of(tmp_path / "model") is None


def test_a_graph_that_this_machines_engine_refuses_is_left_to_torch(tiny_run, model):
    expected = medda.predict(model, tiny_run.target, device="cpu")
    graph, [path] = graph_of(model), model.glob("graph-*")
    path.unlink()
    replace(graph, content=graph.content.replace(b"Relu", b"Lure")).save(model)
    Graph.engine.cache_clear()
    table = medda.predict(model, tiny_run.target, device="cpu")
    assert_allclose(table["prob_NORMAL"], expected["prob_NORMAL"], atol=1e-4)


def test_without_a_cache_a_model_that_has_no_graph_is_scored_by_torch(graphs):
    with graphs(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("medda.models.graph.cache_folder", cache_folder)  # The tests' is blocked.
        assert graph_of(FORMAT_1) is None
        assert len(medda.predict(FORMAT_1, FORMAT_1 / "images"))


@pytest.mark.skipif(not has_bf16(), reason="this processor has no bf16")
def test_only_a_bulk_job_is_scored_in_bf16_and_it_decides_alike(tiny_run, monkeypatch):
    exact = medda.predict(tiny_run.root, tiny_run.source, device="cpu")
    assert exact.equals(medda.predict(tiny_run.root, tiny_run.source, precision="Float32"))
    monkeypatch.setattr(scoring, "BULK", 50)
    rough = medda.predict(tiny_run.root, tiny_run.source, device="cpu")
    assert 1e-5 < (rough["prob_NORMAL"] - exact["prob_NORMAL"]).abs().max() < 0.05
    assert rough[["prediction", "applicable"]].equals(exact[["prediction", "applicable"]])


def test_a_format_1_model_is_not_scored_in_bf16_unasked(graphs):
    with graphs():
        scorer = SavedModel.open(FORMAT_1, device="cpu").scorer(10**6, precision="auto")
    assert not isinstance(scorer.score, Rescoring)


class Rows(np.ndarray):
    """Stands for pixels: each case's place."""

    case_count = property(len)
    select = np.ndarray.__getitem__


def findings_card():
    findings = Findings(("a", "b", "c"))
    return ModelCard.joined(findings, [make_card(one.labels.classes) for one in findings.problems])


def several_classes_card():
    return make_card(("a", "b", "c")).model_copy(update={"decision": Decision(rule="given")})


def looking_up(scores):
    return lambda rows: lambda: Scores(*(one[rows] for one in scores))


def rescored(card, noise):
    rng = np.random.default_rng(0)
    exact = Scores(rng.normal(0, 4, (5000, len(card.classes))), rng.normal(0.1, 0.1, 5000))
    rough = Scores(*(one + one.std() * rng.normal(0, noise, one.shape) for one in exact))
    rescoring = Rescoring(card, looking_up(rough), looking_up(exact))
    started = [rescoring(rows.view(Rows)) for rows in np.split(np.arange(5000), 50)]
    chunks = [pending() for pending in started]
    return Scores(*map(np.concatenate, zip(*chunks, strict=True))), rough, exact


def fates(card, scores):
    return np.column_stack([card.decide(card.probabilities(scores.logits)), scores.margins >= 0])


@pytest.mark.parametrize("card", [make_card, several_classes_card, findings_card])
def test_rescoring_a_few_cases_leaves_no_decision_changed(card):
    card = card()
    ours, rough, exact = rescored(card, noise=0.004)
    assert (fates(card, rough) != fates(card, exact)).any()
    assert_array_equal(fates(card, ours), fates(card, exact))
    assert FIRST_CHECKED < (ours.margins == exact.margins).sum() < 1500


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("noise", [0.1, np.nan])
def test_a_model_that_bf16_does_not_suit_gets_float32_throughout(noise):
    ours, _, exact = rescored(make_card(), noise)
    assert_array_equal(ours.logits, exact.logits)
