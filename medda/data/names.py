"""When two spellings are the same name."""

import re
import unicodedata

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tune"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def fold(name: str) -> str:
    """The form in which names are compared. macOS decomposes the accents of folder names."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain_number(cell: str) -> str:
    """Write `1.0` as `1`, as it was before a spreadsheet or pandas saved it. `007` stays."""
    match = re.fullmatch(r"([-−]?\d+)(?:[.,]0{1,2})?", cell)
    return match[1].replace("−", "-") if match else cell


def split_named(name: str) -> str | None:
    """`train`, `validation` or `test` for the likes of `Training`, `val` and `test_images`."""
    splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", fold(name)) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def without_split(name: str) -> str:
    """What `ward_train.csv` and `ward_test.csv` have in common."""
    return re.sub("[A-Za-z]+", lambda word: "" if fold(word[0]) in SPLIT_WORDS else word[0], name)
