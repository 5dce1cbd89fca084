"""The names of splits, as they appear in cells, files and folders."""

import re

from medda.names import fold

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tune"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def split_named(name: str) -> str | None:
    """`train`, `validation` or `test` for the likes of `Training`, `val` and `test_images`."""
    splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", fold(name)) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def without_split(name: str) -> str:
    """What `ward_train.csv` and `ward_test.csv` have in common."""
    return re.sub("[A-Za-z]+", lambda word: "" if fold(word[0]) in SPLIT_WORDS else word[0], name)


def cell_key(cell: str, column: str) -> str:
    """The form in which a column's cells are compared. As splits, `val` is `Validation`."""
    return (fold(column) == "split" and split_named(cell)) or fold(cell)
