"""DataFrames, datasets, arrays and PIL images give what the same files would."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from monai.data import Dataset
from numpy.testing import assert_allclose
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import medda
from medda import InputError
from tests.workflows.importing import makers
from tests.workflows.importing.makers import batch

PAGE = Path(__file__).parents[3] / "docs" / "own-model.md"
CROPPED = T.Compose([T.Resize(37), T.CenterCrop(32), T.ToTensor(), makers.IMAGENET])


@pytest.mark.parametrize(
    "held",
    [
        lambda paths: [Image.open(path) for path in paths],
        lambda paths: [np.asarray(Image.open(path)) for path in paths],
        lambda paths: (T.ToTensor()(Image.open(path)) for path in paths),
        lambda paths: batch(paths, CROPPED),
        lambda paths: TensorDataset(batch(paths, CROPPED)),
        lambda paths: Dataset([{"image": path} for path in paths]),
        lambda paths: pd.DataFrame({"path": [path.name for path in paths]}),
        lambda paths: pd.DataFrame({"path": paths}).set_index("path", drop=False),
        lambda paths: pd.DataFrame({"image": [Image.open(path) for path in paths]}),
    ],
)
def test_images_in_memory_score_as_their_files(held, photos, resnet, imported, monkeypatch):
    monkeypatch.chdir(photos[0].parent)
    model = imported(resnet, resize="crop", resize_to=37)
    own = makers.probabilities(resnet, batch(photos, CROPPED))
    assert_allclose(medda.predict(model, held(photos))["prob_PNEUMONIA"], own, atol=1e-4)


def test_labels_and_patients_come_along(photos, resnet, imported, sites):
    model, images = imported(resnet, classes=makers.CLASSES[::-1]), batch(photos[:2])
    assert list(medda.predict(model, (images, np.array([1, 0])))["label"]) == list(makers.CLASSES)
    folder = Subset(ImageFolder(sites.target, makers.USUAL), [0, -1])
    assert list(medda.predict(model, folder)["label"]) == list(makers.CLASSES)
    records = [{"image": image, "patient": "P1", "sex": "F"} for image in images]
    assert (
        medda.predict(model, records)[["patient", "sex"]].to_numpy().tolist() == [["P1", "F"]] * 2
    )


def test_a_dataframe_of_scores_is_reported_as_its_file(tiny_run, fresh):
    frame = pd.read_csv(path := tiny_run.root / "predictions.csv")
    ours, theirs = (medda.report(one, out=fresh(), formats="json").results for one in (frame, path))
    assert ours["metrics"] == theirs["metrics"]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (3, "int cannot be read as images"),
        ({"a": 1}, "dict cannot be read"),
        ([object()], "object is no array"),
        (DataLoader([1]), "DataLoader's `dataset`"),
        (np.zeros((3, 20, 20)), "one colour image or three grey"),
        ([np.zeros((1, 8, 20, 20))], "Give volumes as NIfTI"),
        ([torch.linspace(-9, 9, 1200).view(3, 20, 20)], "Image 0: .* cannot undo"),
        ([(np.eye(20), np.eye(2)[0])], "no one-hot"),
        ((np.zeros((4, 20, 20)), [0, 1]), "4 images and 2 labels"),
        (pd.DataFrame(), "no rows"),
    ],
)
def test_anything_else_is_refused(images, message, tiny_run):
    with pytest.raises(InputError, match=message):
        medda.predict(tiny_run.root, images)


def test_a_bare_network_or_a_list_of_scores_is_refused(resnet, photos, fresh):
    with pytest.raises(InputError, match="import_model"):
        medda.predict(resnet, photos)
    with pytest.raises(InputError, match="a path or a DataFrame"):
        medda.report([0.1, 0.9], out=fresh())


def test_the_manuals_notebook(trained, sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [cell] = re.findall(r"## In a notebook.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(cell.splitlines()) <= 10
    steps = T.Compose([T.Resize((128, 128)), T.ToTensor(), makers.IMAGENET])
    ours, theirs = (ImageFolder(site, steps) for site in sites)
    held = {"network": trained, "our_images": Subset(ours, range(0, 80, 4)), "new_site": theirs}
    exec(cell, held)
    assert "imported" in (held["run"].folder / "report.html").read_text()
    assert "<table" in held["run"]._repr_html_()
