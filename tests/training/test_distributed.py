import json

import numpy as np
import pandas as pd
import pytest
import torch

import medda
from medda.errors import InputError
from medda.workflows.compare import compare
from tests import toy
from tests.training import ddp_worker
from tests.training.arrays import DRAW_AT_RANDOM, TRAINED
from tests.training.torchrun import torchrun


def test_two_processes_train_as_one_on_the_joined_batch_and_the_first_decides(tmp_path):
    first, second = ddp_worker.in_two_processes(tmp_path, "cpu")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for method in set(TRAINED) - {"tent", *DRAW_AT_RANDOM}:
        alone = ddp_worker.record(method, "cpu")
        torch.testing.assert_close({method: first[method]}, {method: alone}, rtol=1e-3, atol=2e-5)
    assert first["collapse 0"]["returned"]
    assert not first["collapse 1"]["returned"]


def test_the_command_resumes_under_torchrun_and_speaks_once(sites, tmp_path, interrupt_at):
    run, settings = tmp_path / "run", toy.TINY | {"train.steps": 20}
    with interrupt_at("dsan", 15):
        toy.train_tiny(sites, run, settings)
    paths = ["--source", sites.source, "--target", sites.target, "--out", run, "--resume"]
    printed = torchrun(
        "medda", "train", "--recipe=pneumonia_dsan", *paths, *toy.as_options(settings)
    )
    assert printed.count("Run folder") == printed.count("The report is") == 1
    assert json.loads((run / "run.json").read_text())["hardware"].startswith("2 ×")
    assert not (run / "checkpoints").exists()
    shared = pd.read_csv(run / "predictions.csv").sort_values("path").filter(like="prob")
    alone = medda.predict(run, sites.target, any_image=True).sort_values("path")
    np.testing.assert_allclose(shared, alone[shared.columns], atol=1e-5)
    assert shared.std().min() > 1e-4


def test_two_machines_need_no_shared_disk_and_only_the_first_writes(sites, tmp_path):
    machines = [tmp_path / "first", tmp_path / "second"]
    for home in machines:
        home.mkdir()
    settings = toy.as_options(toy.TINY | {"model.freeze": "all", "method.name": "auto"})
    paths = ["--source", sites.source, "--target", sites.target]
    torchrun("medda", "train", "--recipe=pneumonia_dsan", *paths, *settings, machines=machines)
    record = json.loads((machines[0] / "runs/pneumonia_dsan/run.json").read_text())
    assert record["hardware"].startswith("2 ×")
    assert [path.name for path in machines[1].iterdir()] == ["cache"]


def test_a_comparison_is_not_started_once_for_each_process(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    with pytest.raises(InputError, match=r"torchrun.*--jobs"):
        compare("pneumonia_dsan", methods="dsan", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
