"""Every address is replaced by one of a server on this machine."""

import hashlib
import shlex
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO
from threading import Thread
from zipfile import ZipFile

import numpy as np
import pytest

import medda
from medda.data.datasets import ADAPTERS, downloads
from medda.data.datasets.downloads import OPEN_DATASETS, WHERE_TO_ASK
from medda.data.sources import read_cases
from medda.files import new_folder
from medda.recipe.loading import load_recipe
from tests.data.pictures import picture


def archive(*names):
    content = BytesIO()
    with ZipFile(content, "w") as opened:
        for seed, name in enumerate(names):
            with opened.open(name, "w") as member:
                picture(seed).save(member, "JPEG")
    return content.getvalue()


def medmnist():
    content, images = BytesIO(), np.stack([picture(0), picture(1)])
    np.savez(content, train_images=images, train_labels=np.array([[0], [1]]))
    return content.getvalue()


PUBLISHED = {
    "ChestXRay2017.zip": archive(
        "chest_xray/train/NORMAL/IM-0001-0001.jpeg",
        "chest_xray/test/PNEUMONIA/person1_virus_6.jpeg",
        "chest_xray/.DS_Store",
        "__MACOSX/chest_xray/train/NORMAL/._IM-0001-0001.jpeg",
    ),
    "HAM10000_metadata.csv": b"lesion_id,image_id,dx,dataset\nL1,I1,mel,a\nL2,I2,nv,b\n",
    "HAM10000_images_part_1.zip": archive("I1.jpg"),
    "HAM10000_images_part_2.zip": archive("I2.jpg"),
    "pneumoniamnist_224.npz": medmnist(),
    "dermamnist_224.npz": medmnist(),
}


class QuietHandler(SimpleHTTPRequestHandler):
    def send_head(self):
        """Like Dataverse, it serves only a client that gives a name of its own."""
        if not self.headers["User-Agent"].startswith("medda/"):
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def served(tmp_path_factory, tmp_path, monkeypatch):
    """The folder that stands in for the publishers."""
    folder = tmp_path_factory.mktemp("served")
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder))
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(file):
        (folder / file.name).write_bytes(PUBLISHED[file.name])
        algorithm = file.checksum.partition(":")[0]
        checksum = f"{algorithm}:{hashlib.new(algorithm, PUBLISHED[file.name]).hexdigest()}"
        address = f"http://127.0.0.1:{server.server_port}/{file.name}"
        return file._replace(address=address, checksum=checksum)

    for name, dataset in OPEN_DATASETS.items():
        files = tuple(map(serve, dataset.files))
        monkeypatch.setitem(OPEN_DATASETS, name, dataset._replace(files=files))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield folder
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("kermany", {"NORMAL", "PNEUMONIA"}),
        ("ham10000", {"mel", "nv"}),
        ("pneumoniamnist", {"normal", "pneumonia"}),
        ("dermamnist", {"akiec", "bcc"}),
    ],
)
def test_the_printed_command_reads_what_was_fetched(cli, tmp_path, name, labels):
    finished = cli("download", name, "--out", "my data")
    assert finished.status == 0
    assert finished.out.index("Licence: CC BY") < finished.out.index("Fetching")
    _, _, _, recipe, _, folder, *options = shlex.split(finished.out.splitlines()[-1])
    dataset = load_recipe(recipe, options[1::2]).data.dataset
    assert set(read_cases(folder, dataset).table["label"]) == labels
    assert [path.name for path in tmp_path.iterdir()] == ["my data"]


def test_kermany_is_laid_out_without_its_clutter():
    folder = medda.download("Kermany").folder
    assert sorted(file.as_posix() for file in folder.rglob("*") if file.is_file()) == [
        "chest_xray/test/PNEUMONIA/person1_virus_6.jpeg",
        "chest_xray/train/NORMAL/IM-0001-0001.jpeg",
    ]


def test_a_changed_file_is_refused(cli, served, tmp_path):
    (served / "ChestXRay2017.zip").write_bytes(archive("other.jpeg"))
    finished = cli("download", "kermany")
    assert finished.status == 1
    assert "ChestXRay2017.zip does not match its checksum" in finished.err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_second_try_fetches_only_what_is_missing(cli, served, tmp_path):
    last = served / "HAM10000_images_part_2.zip"
    last.unlink()
    assert "Could not fetch HAM10000_images_part_2.zip (404" in cli("download", "ham10000").err
    assert not (tmp_path / "ham10000").exists()
    (served / "HAM10000_images_part_1.zip").unlink()
    last.write_bytes(PUBLISHED[last.name])
    assert len(read_cases(medda.download("ham10000").folder)) == 2


@pytest.mark.parametrize("exists", [False, True])
def test_an_interrupted_download_leaves_no_data_and_is_repeated(served, tmp_path, exists):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    if exists:
        (tmp_path / "ham10000").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(downloads, "_unpack", interrupt)
        with pytest.raises(KeyboardInterrupt):
            medda.download("ham10000")
    assert not list(tmp_path.glob("ham10000/*"))
    for file in served.iterdir():
        file.unlink()
    assert len(read_cases(medda.download("ham10000").folder)) == 2


def test_a_second_download_to_one_folder_is_refused(tmp_path):
    with new_folder(tmp_path / "data"), pytest.raises(medda.InputError, match="Another command"):
        medda.download("kermany", "data")


def test_an_archive_cannot_write_outside_its_folder(served, tmp_path):
    content = archive("../../../../escaped.jpeg")
    dataset = OPEN_DATASETS["kermany"]
    file = dataset.files[0]._replace(checksum=hashlib.sha256(content).hexdigest())
    (served / file.name).write_bytes(content)
    OPEN_DATASETS["kermany"] = dataset._replace(files=(file,))
    medda.download("kermany", "deep/data")
    assert list(tmp_path.rglob("*.jpeg")) == [tmp_path / "deep/data/escaped.jpeg"]


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(medda.InputError, match="never overwritten"):
        medda.download("kermany", tmp_path)


def test_every_other_dataset_says_where_to_ask(cli):
    for name in set(ADAPTERS) - set(OPEN_DATASETS):
        finished = cli("download", name)
        assert finished.status == 2
        assert WHERE_TO_ASK[name] in finished.err


def test_a_mistyped_name_gets_the_nearest(cli):
    assert "Did you mean 'kermany'?" in cli("download", "kermani").err
