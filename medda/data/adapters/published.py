"""What the adapters share: finding a dataset's table, and the images that its rows name."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from medda.data.folders import require_images
from medda.errors import InputError, some_of
from medda.imaging.refs import ImageRef
from medda.tables import read_table


def files_named(folder: Path, pattern: str) -> list[Path]:
    """The files directly in `folder` whose whole name matches, in any letter case."""
    if not folder.is_dir():
        return []
    name = re.compile(pattern, re.IGNORECASE)
    return sorted(file for file in folder.iterdir() if name.fullmatch(file.name) and file.is_file())


def require_files(folder: Path, pattern: str, example: str) -> list[Path]:
    if files := files_named(folder, pattern):
        return files
    raise InputError(f"{folder} has no {example}. Give the dataset's folder that holds it.")


def read_columns(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """These columns of a published table, less the optional ones that it lacks."""
    table = read_table(path, [*required, *optional])
    if missing := [name for name in required if name not in table]:
        raise InputError(f"{path} lacks the columns {some_of(missing)}. Use the published table.")
    return table[[name for name in (*required, *optional) if name in table]]


def stem(ref: ImageRef) -> str:
    """Without its extension, a name survives conversion to another format."""
    return ref.files[0].stem


def join_images(
    table: pd.DataFrame, folder: Path, key: Callable[[ImageRef], str] = stem
) -> tuple[pd.DataFrame, list[ImageRef], list[str]]:
    """The rows whose `image` is the key of an image in `folder`, those images, and notes.

    Partial downloads are common, so rows and images without a partner are counted, not refused.
    """
    images, notes, _ = require_images(folder)
    image_of = {key(ref): ref for ref in reversed(images)}
    rows = table[[name in image_of for name in table["image"].tolist()]]
    if rows.empty:
        raise InputError(
            f"{folder} holds none of the images that its table lists, such as "
            f"{table['image'].iloc[0]}. Unpack them there, under their published names."
        )
    counts = {
        "Rows of the table whose image is absent": len(table) - len(rows),
        "Images that the table does not list, left out": len(image_of) - len(rows),
        "Further files with a listed image's name, left out": len(images) - len(image_of),
    }
    notes += [f"{what}: {count:,}." for what, count in counts.items() if count]
    return rows.drop(columns="image"), [image_of[name] for name in rows["image"].tolist()], notes
