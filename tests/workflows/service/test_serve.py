import errno
import gc
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import pandas as pd
import pydicom
import pytest
import torch
from PIL import Image
from pynetdicom import AE, AllStoragePresentationContexts, evt

import medda
from benchmarks.serve import orthanc
from benchmarks.serve.studies import radiograph, study_uid
from medda.errors import InputError, MeddaError
from medda.files import sha256_of
from medda.models.gradcam import heat_map
from medda.models.model import load_model
from medda.workflows import serve
from medda.workflows.serve.answers import Answerer
from medda.workflows.serve.ledger import Ledger
from medda.workflows.serve.outbox import Outbox


class Killed(BaseException):
    pass


class Site:
    def __init__(self, model, folder):
        self.model, self.inbox, self.outbox = model, folder / "inbox", folder / "outbox"
        self.inbox.mkdir()

    def receive(self, name, content):
        (self.inbox / name).write_bytes(content)

    def serve(self, **options):
        folders = {"inbox": self.inbox, "outbox": self.outbox}
        return medda.serve(self.model, **folders | {"wait": 0, "once": True} | options)

    @property
    def log(self):
        return pd.read_csv(self.outbox / "log.csv", dtype=str, keep_default_na=False)

    @property
    def results(self):
        return sorted(path.name for path in self.outbox.glob("results/*"))

    def note(self, number):
        return (self.outbox / "set-aside" / f"{study_uid(number)}.txt").read_text()


@pytest.fixture
def site(tiny_run, tmp_path):
    return Site(tiny_run.root, tmp_path)


def test_a_study_gets_one_result_that_names_the_model(site, chests, cli):
    normal, ill = chests.values()
    site.receive("a", radiograph(normal, 1))
    site.receive("b", radiograph(ill, 1, 1, AccessionNumber="=A1"))
    site.receive("lateral", radiograph(normal, 1, 2, ViewPosition="LL")[:-100])
    folders = ("--inbox", site.inbox, "--outbox", site.outbox)
    assert "answered: 1." in cli("serve", site.model, *folders, "--once", "--wait", 0).out

    [row] = site.log.to_dict("records")
    digest = sha256_of(site.model / "model" / "weights.safetensors")
    assert (row["prediction"], row["model"], row["accession"]) == ("PNEUMONIA", digest, "'=A1")
    alone = medda.predict(site.model, site.inbox / "b")["prob_PNEUMONIA"][0]
    assert float(row["prob_PNEUMONIA"]) == pytest.approx(alone, abs=1e-5)
    capture, report = map(pydicom.dcmread, sorted(site.outbox.glob("results/*/*")))
    for result in (capture, report):
        assert (result.PatientID, result.StudyInstanceUID) == ("P1", study_uid(1))
        assert result.ManufacturerModelName == digest
    assert "research use" in capture.ImageComments
    red, _, blue = capture.pixel_array[:512].T
    assert (red != blue).any()


def test_what_comes_after_a_result_brings_no_second(site, chests):
    site.receive("a", first := radiograph(chests["NORMAL"], 1))
    site.serve()
    shutil.move(site.outbox / "results", site.inbox / "echo")
    site.receive("again", first)
    assert site.serve() == (0, 0)
    assert not (site.outbox / "set-aside").exists()

    site.receive("late", radiograph(chests["PNEUMONIA"], 1, 1))
    assert site.serve() == (0, 0)
    assert "came after" in site.note(1)
    assert (site.results, len(site.log)) == ([], 1)


def test_bad_studies_go_aside_and_a_repaired_one_is_answered(site, chests, foreign):
    image = chests["NORMAL"]
    site.receive("knee", radiograph(image, 1, BodyPartExamined="KNEE"))
    site.receive("ramp", radiograph(foreign, 2))
    site.receive("whole", radiograph(image, 3))
    site.receive("half", radiograph(image, 3, 1)[:-500])
    site.receive("ann", radiograph(image, 4))
    site.receive("bob", radiograph(image, 4, 1, PatientID="bob"))
    site.receive("broken.dcm", b"call me")
    site.receive("task.json", b"{}")
    site.receive("fine", radiograph(image, 5))
    before = {path: path.read_bytes() for path in site.inbox.iterdir()}

    assert site.serve() == (1, 5)
    for number, words in enumerate(["body part", "look like", "cannot be read", "several"], 1):
        assert words in site.note(number)
    assert {path: path.read_bytes() for path in site.inbox.iterdir()} == before

    site.receive("half", radiograph(image, 3, 1))
    assert site.serve() == (1, 0)
    assert site.results == [study_uid(3), study_uid(5)]
    assert len(list(site.outbox.glob("set-aside/*"))) == 4


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_uid_is_never_a_path(site, chests):
    site.receive("a", radiograph(chests["NORMAL"], 1, StudyInstanceUID="../../a"))
    site.serve()
    assert len(site.log) == 1
    assert sorted(path.name for path in site.outbox.parent.iterdir()) == ["inbox", "outbox"]


def test_a_study_waits_for_its_next_image(site, chests, monkeypatch):
    site.receive("a", radiograph(chests["NORMAL"], 1))
    pending, clock = [radiograph(chests["PNEUMONIA"], 1, 1)], [1000.0]

    def sleep(_):
        clock[0] += 40
        if pending:
            site.receive("b", pending.pop())

    monkeypatch.setattr(serve.time, "sleep", sleep)
    monkeypatch.setattr(serve.time, "time", lambda: clock[0])
    site.serve(wait=60)
    assert site.log["prediction"].tolist() == ["PNEUMONIA"]


@pytest.mark.parametrize(
    ("owner", "step"),
    [(Outbox, "draft"), (Ledger, "settle"), (Path, "rename"), (Outbox, "publish")],
)
def test_a_crash_after_any_step_loses_nothing_and_repeats_nothing(
    site, chests, monkeypatch, owner, step
):
    for number in (1, 2):
        site.receive(f"{number}", radiograph(chests["NORMAL"], number))
    real = getattr(owner, step)

    def die(*arguments):
        real(*arguments)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, die)
        with pytest.raises(Killed):
            site.serve()
    site.serve()
    assert site.results == sorted(site.log["study_uid"]) == [study_uid(1), study_uid(2)]


def test_a_full_disk_is_waited_out(site, chests, monkeypatch):
    site.receive("a", radiograph(chests["NORMAL"], 1))
    append, failures = Outbox._append_once, iter(range(serve.MOST_CRASHES + 2))

    def fill_up(outbox, line):
        if next(failures, None) is None:
            append(outbox, line)
            raise Killed
        with outbox.log.open("ab") as log:
            log.write(line[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Outbox, "_append_once", fill_up)
    monkeypatch.setattr(serve.time, "sleep", lambda _: None)
    with pytest.raises(Killed):
        site.serve(once=False)
    assert site.results == site.log["study_uid"].tolist() == [study_uid(1)]


def test_a_study_that_kills_the_service_goes_aside(site, chests, monkeypatch):
    site.receive("a", radiograph(chests["NORMAL"], 1))

    def die(*_):
        raise Killed

    monkeypatch.setattr(Answerer, "answer", die)
    monkeypatch.setattr(serve, "MOST_CRASHES", 1)
    with pytest.raises(Killed):
        site.serve()
    assert site.serve() == (0, 1)
    assert "died" in site.note(1)


def test_a_refused_file_holds_up_no_other_and_is_kept(site, chests):
    site.receive("a", radiograph(chests["NORMAL"], 1))
    port, stored = orthanc.free_port(), []
    destination = f"PACS@{orthanc.LOOPBACK}:{port}"
    with pytest.raises(MeddaError, match="2 files are not yet stored"):
        site.serve(send=destination)

    def store(event):
        stored.append(event.dataset.Modality)
        return 0xA700 if stored[-1] == "SR" else 0

    archive = AE()
    archive.supported_contexts = AllStoragePresentationContexts
    archive.start_server((orthanc.LOOPBACK, port), False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        with pytest.raises(MeddaError, match="1 files are not yet stored"):
            site.serve(send=destination)
    finally:
        archive.shutdown()
    assert stored[:2] == ["SR", "OT"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"send": "localhost:4242"}, "AET@HOST:PORT"),
        ({"send": "A" * 17 + "@localhost:4242"}, "16 characters"),
        ({"wait": -1}, "--wait"),
        ({"inbox": "absent"}, "not a folder"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(site, options, problem):
    with pytest.raises(InputError, match=problem):
        site.serve(**options)
    assert not site.outbox.exists()


def test_a_file_that_is_not_its_log_is_left_alone(site):
    site.outbox.mkdir()
    (site.outbox / "log.csv").write_text("precious")
    with pytest.raises(InputError, match="other columns"):
        site.serve()


@pytest.mark.skipif(
    not (orthanc.PROGRAM and shutil.which("dciodvfy") and orthanc.can_isolate()),
    reason="needs Orthanc, dicom3tools and a network namespace",
)
def test_through_orthanc_with_kills_an_outage_and_a_full_disk(tiny_run, chests, tmp_path):
    for name, image in chests.items():
        Image.fromarray((255 * image).astype("uint8")).save(tmp_path / f"{name}.jpg", quality=100)
    arguments = ["trial", tiny_run.root, tmp_path, "--studies=8", "--kills=1"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.serve", *arguments],
        cwd=orthanc.MANUAL.parents[1], capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert "No fault." in done.stdout, done.stdout + done.stderr


def test_a_heat_map_leaves_nothing_behind(tiny_run):
    network = load_model(tiny_run.root).network
    heat_map(network, torch.rand(1, 32, 32), 0)
    remains = weakref.ref(network.head)
    del network
    gc.collect()
    assert remains() is None
