"""Tables and images that a program holds, put into the cache as the files that they stand for.

So they take the one path that all data takes, and a run on them can be resumed and explained.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from medda.errors import InputError
from medda.files import cache_folder, sha256_of
from medda.imaging.in_memory import Restoration, as_array
from medda.imaging.settings import OwnPreprocessing
from medda.names import NamedColumns
from medda.progress import track
from medda.tables import write_csv
from medda.tables.columns import CaseTable, column_key, parse_columns

IMAGE_KEYS = ("image", "img", "pixel_values", "path")
JUDGED_IMAGES = 16
_TABLE = "table.csv"

Record = dict[str, Any]


def table_file(frame: pd.DataFrame, columns: NamedColumns = None) -> Path:
    """Relative paths in it are taken from the working folder."""
    if frame.empty:
        raise InputError("The DataFrame has no rows.")
    in_index_alone = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(in_index_alone).reset_index(drop=True).rename(columns=str)
    with _draft() as draft:
        write_csv(frame.head(1), draft / _TABLE)
        with suppress(InputError):  # Whoever reads the table says what is wrong with it.
            paths = CaseTable(draft / _TABLE, parse_columns(columns)).names("path")
            for name in (one for one in frame if column_key(one) in map(column_key, paths)):
                frame[name] = frame[name].map(_absolute, na_action="ignore")
        write_csv(frame, draft / _TABLE)
        return _kept(draft)


def manifest_file(
    images: Any, own: OwnPreprocessing | None = None, classes: Sequence[str] = ()
) -> Path:
    """Of a `Dataset`, a list or an array. `classes` name the labels that are given as numbers."""
    items, names = _items(images), _class_names(images) or classes
    records = (_record(item, names) for item in items)
    first = list(islice(records, JUDGED_IMAGES))
    if not first:
        raise InputError("No images are given.")
    arrays = [one["path"] for one in first if isinstance(one["path"], np.ndarray)]
    restoration, rows = Restoration.of(arrays, own), []
    total = len(images) if hasattr(images, "__len__") else 0
    with _draft() as draft:
        for number, record in enumerate(track(chain(first, records), "Taking images", total=total)):
            try:
                place = _saved(record["path"], restoration, draft / f"{number:07}")
            except InputError as error:
                raise InputError(f"Image {number}: {error}") from None
            rows.append(record | {"path": place})
        write_csv(pd.DataFrame(rows), draft / _TABLE)
        return _kept(draft)


def _items(images: Any) -> Iterable[Any]:
    if isinstance(images, pd.DataFrame):
        return images.to_dict("records")
    if isinstance(images, Image.Image):
        return [images]
    if shape := getattr(images, "shape", None):
        if len(shape) == 3 and shape[0] == 3 and shape[2] > 4:
            raise InputError(
                f"An array of shape {tuple(shape)} is one colour image or three grey ones. Give a "
                "list of images."
            )
        return [images] if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4) else images
    if isinstance(images, tuple) and len(images) == 2 and _are_labels(images[1]):
        if len(images[0]) != len(images[1]):
            raise InputError(f"There are {len(images[0]):,} images and {len(images[1]):,} labels.")
        return zip(*images, strict=True)
    if hasattr(images, "samples") and getattr(images, "transform", True) is None:
        return images.samples if images.target_transform is None else images  # An ImageFolder.
    if hasattr(images, "batch_sampler"):
        raise InputError("Give the DataLoader's `dataset`.")
    if not isinstance(images, Mapping | bytes | set):
        if hasattr(images, "__iter__"):
            return images
        if hasattr(images, "__getitem__") and hasattr(images, "__len__"):
            return (images[number] for number in range(len(images)))
    raise InputError(
        f"A {type(images).__name__} cannot be read as images. Give a path, a DataFrame, a Dataset, "
        "an array, or a list of images or of (image, label) pairs."
    )


def _are_labels(values: Any) -> bool:
    if isinstance(values, list):
        return all(isinstance(one, str | int | np.integer) for one in values)
    return getattr(values, "ndim", None) == 1


def _class_names(dataset: Any) -> Sequence[str]:
    """Those of a torchvision dataset, also under a `Subset`, unless its labels are transformed."""
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        return _class_names(dataset.dataset)
    is_plain = getattr(dataset, "target_transform", None) is None
    return list(getattr(dataset, "classes", ())) if is_plain else ()


def _record(item: Any, classes: Sequence[str]) -> Record:
    """The image under `path`, and whatever else fits into a cell."""
    if isinstance(item, Mapping):
        if not (keys := [key for key in IMAGE_KEYS if key in item]):
            raise InputError(f"An item has no key 'image'. Its keys are: {list(item)}.")
        image, others = item[keys[0]], {key: item[key] for key in item if key not in keys}
    elif isinstance(item, tuple | list) and len(item) in (1, 2):
        image, others = item[0], dict(zip(["label"], item[1:], strict=False))
    else:
        image, others = item, {}
    cells = {str(key): _cell(value) for key, value in others.items()}
    if others.get("label") is not None and cells["label"] is None:
        raise InputError("A label is one name or one number. Give the class, and no one-hot row.")
    if classes and cells.get("label") in range(len(classes)):
        cells["label"] = classes[int(cells["label"])]
    is_ready = isinstance(image, str | os.PathLike | Image.Image)
    filled = {key: cell for key, cell in cells.items() if cell is not None}
    return {"path": image if is_ready else as_array(image), **filled}


def _cell(value: Any) -> Any:
    if hasattr(value, "item") and np.prod(value.shape) == 1:
        return value.item()
    return value if isinstance(value, str | int | float | pd.Timestamp) else None


def _saved(image: Any, restoration: Restoration, stem: Path) -> str:
    if isinstance(image, str | os.PathLike):
        return str(Path(image).expanduser().absolute())
    is_array = isinstance(image, np.ndarray)
    picture = restoration.picture(image) if is_array else ImageOps.exif_transpose(image)
    path = stem.with_suffix(".png" if picture.mode in ("1", "L", "P", "RGB") else ".tif")
    picture.save(path, compress_level=1)
    return path.name


def _absolute(cell: object) -> object:
    """A name that is no file here stays, as in a vendor's table of scores."""
    if isinstance(cell, str | os.PathLike) and (text := os.fspath(cell).strip()):
        place = os.path.expanduser(text)  # noqa: PTH111
        if os.path.exists(place) or os.path.exists(place.partition("#")[0]):  # noqa: PTH110
            return str(Path(place).absolute())
    return cell


@contextmanager
def _draft() -> Iterator[Path]:
    with TemporaryDirectory(dir=cache_folder("given")) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        yield draft


def _kept(draft: Path) -> Path:
    """Named by its content, so that the same data is the same files the next time."""
    digest = hashlib.sha256(" ".join(map(sha256_of, sorted(draft.iterdir()))).encode())
    folder = cache_folder("given") / digest.hexdigest()[:16]
    with suppress(OSError):  # It is there already.
        draft.rename(folder)
    return folder / _TABLE
