"""What a user would write instead: `python peers.py NAME ARGUMENTS`.

Each imports only what it uses, and does the core of its command's job with none of the checks.
"""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

BATCH = 8  # ONNX Runtime is slower with 32.
RESAMPLES = 2000

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def onnx_runtime(model: str, folder: str) -> np.ndarray:
    return _scorer(model)(_files(folder), lambda image: image)


def openvino(model: str, folder: str) -> None:
    """It takes bf16 where the processor has it, unchecked."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment] # It would report its use.
    from openvino import compile_model

    run = compile_model(model, "CPU")
    for batch in _batches(_files(folder), run.input().partial_shape[2].get_length()):
        run(batch)


def bundle_runner(bundle: str, folder: str) -> None:
    from monai.bundle import run

    with TemporaryDirectory() as out:
        settings = f"{bundle}/configs/inference.json"
        run(config_file=settings, bundle_root=bundle, dataset_dir=folder, output_dir=out)


def evaluate(model: str, folder: str) -> None:
    _intervals(_labels(folder), onnx_runtime(model, folder))


def stress(model: str, folder: str) -> None:
    score, rng = _scorer(model), np.random.default_rng(0)
    for sigma in np.linspace(0, 0.1, 6).tolist():
        scores = score(
            _files(folder), lambda x, s=sigma: x + s * rng.standard_normal(x.shape, "f4")
        )
        _intervals(_labels(folder), scores)


def report(table: str) -> None:
    import pandas as pd

    rows = pd.read_csv(table)
    _intervals(rows["label"].to_numpy(), rows["score"].to_numpy())


def calibrate(table: str) -> None:
    import pandas as pd
    from scipy.stats import bootstrap

    rows = pd.read_csv(table)
    positive = rows["score"][rows["label"] == 1].to_numpy()
    bootstrap([positive], lambda x: np.quantile(x, 0.1), n_resamples=RESAMPLES, method="basic")


def sample(table: str) -> None:
    import pandas as pd

    rows = pd.read_csv(table).drop_duplicates("patient")
    rows.groupby(pd.qcut(rows["score"], 5)).sample(20).to_csv(os.devnull)


def monitor(table: str, reference: str) -> None:
    import pandas as pd
    from matplotlib.figure import Figure
    from scipy.stats import ks_2samp

    scores, usual = (pd.read_csv(one)["score"].to_numpy() for one in (table, reference))
    windows = np.array_split(scores, len(scores) // 100)
    figure = Figure()
    figure.subplots().plot([ks_2samp(window, usual).pvalue for window in windows])
    figure.savefig(os.devnull, format="svg")


def audit(folder: str) -> None:
    from sklearn.neighbors import NearestNeighbors

    rows = np.concatenate(list(_batches(_files(folder), 32))).reshape(-1, 32 * 32)
    NearestNeighbors(n_neighbors=2, metric="correlation").fit(rows).kneighbors()


def shift(*folders: str) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.manifold import TSNE
    from sklearn.model_selection import cross_val_score

    sites = [np.concatenate(list(_batches(_files(one), 16))).reshape(-1, 256) for one in folders]
    rows, which = np.concatenate(sites), np.repeat([0, 1], list(map(len, sites)))
    cross_val_score(LogisticRegression(), rows, which, scoring="roc_auc")
    TSNE().fit_transform(rows[:: max(1, len(rows) // 1000)])


def corrupt(folder: str) -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2

    vary = albumentations.GaussNoise(p=1)
    for path in _files(folder):
        cv2.imencode(".png", vary(image=cv2.imread(str(path)))["image"])


def adapt(folder: str) -> None:
    """AdaBN, and the target's scores before and after it."""
    import timm
    import torch

    network = timm.create_model("resnet18", num_classes=2)
    batches = np.concatenate(list(_batches(_files(folder), 128)))
    for is_measuring in (False, True, False):
        with torch.no_grad():
            for batch in torch.from_numpy(batches).split(32):
                network.train(is_measuring)(batch.expand(-1, 3, -1, -1))


def export() -> None:
    import timm
    import torch

    network, batch = timm.create_model("resnet18").eval(), {0: torch.export.Dim("batch")}
    torch.onnx.export(network, (torch.zeros(2, 3, 128, 128),), dynamic_shapes=(batch,))


def torchvision() -> None:
    import torchvision  # noqa: F401


def _scorer(model: str) -> Callable[..., np.ndarray]:
    from onnxruntime import InferenceSession

    session = InferenceSession(model)
    side = session.get_inputs()[0].shape[2]
    return lambda files, vary: np.concatenate(
        [session.run(None, {"image": vary(batch)})[0][:, 1] for batch in _batches(files, side)]
    )


def _files(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("*/*"))


def _labels(folder: str) -> np.ndarray:
    return np.array([path.parent.name != "NORMAL" for path in _files(folder)])


def _batches(files: list[Path], side: int) -> Iterator[np.ndarray]:
    for start in range(0, len(files), BATCH):
        yield np.stack([_read(path, side) for path in files[start : start + BATCH]])[:, None]


def _read(path: Path, side: int) -> np.ndarray:
    from PIL import Image

    if path.suffix == ".dcm":
        from pydicom.pixels import pixel_array

        image = Image.fromarray(pixel_array(path).astype(np.float32))
    else:
        image = Image.open(path).convert("L")
    pixels = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float32)
    return (pixels - pixels.min()) / np.ptp(pixels)


def _intervals(labels: np.ndarray, scores: np.ndarray) -> None:
    from scipy.stats import bootstrap
    from sklearn.metrics import roc_auc_score

    def metrics(truth: np.ndarray, drawn: np.ndarray) -> list[float]:
        is_right = (drawn > 0.5) == truth
        return [roc_auc_score(truth, drawn), *(is_right[truth == one].mean() for one in (0, 1))]

    options = {"n_resamples": RESAMPLES, "method": "percentile", "batch": 50}
    bootstrap([labels, scores], metrics, paired=True, vectorized=False, **options)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
