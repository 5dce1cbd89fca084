"""CheXpert (Irvin et al., AAAI 2019): `train.csv`, `valid.csv` and `split/patient/study/view`."""

import re
from pathlib import Path, PurePath, PurePosixPath

import pandas as pd

from medda.data.adapters import Adapter
from medda.data.adapters.published import files_named, join_images, read_columns, require_files
from medda.data.cases import Cases
from medda.data.findings import OTHER_FINDING, choose_finding, label_finding, read_codes
from medda.data.folders import subfolders
from medda.data.manifests import one_row_per_image
from medda.recipe.findings import FindingSettings

TABLES = r"(train|valid)\.csv"
BATCH = re.compile(r"batch[\W_]*[1-4]", re.IGNORECASE)
FINDINGS = [
    "No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion",
    "Edema", "Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion",
    "Pleural Other", "Fracture", "Support Devices",
]  # fmt: skip
SUBGROUPS = {"Sex": "sex", "Age": "age", "Frontal/Lateral": "projection", "AP/PA": "view"}


def recognises(path: Path) -> bool:
    """By the layout, because many a user's own manifest is called train.csv."""
    views = "patient*/study*/view*_frontal.*"
    folders = [path / "train", path / "valid", *_batches(path)]
    folders += [batch / "valid" for batch in _batches(path)]
    has_views = any(next(folder.glob(views), None) for folder in folders)
    return has_views and bool(files_named(_folder_of_tables(path), TABLES))


def _batches(path: Path) -> list[Path]:
    """Stanford's download is four archives. The first has the tables and `valid`, and the others
    have patients' folders. Unpacking may put each inside a folder of the same name."""
    outer = [folder for folder in subfolders(path) if BATCH.search(folder.name)]
    return outer + [folder / folder.name for folder in outer]


def _folder_of_tables(path: Path) -> Path:
    return next((place for place in (path, *_batches(path)) if files_named(place, TABLES)), path)


def read(path: Path, findings: FindingSettings) -> Cases:
    finding = choose_finding(findings, FINDINGS)
    files = require_files(_folder_of_tables(path), TABLES, "train.csv")
    tables = [_read_split(file, finding) for file in files]
    table = pd.concat(tables, ignore_index=True).fillna("")
    rows, refs, notes = join_images(table, path, lambda ref: _key(ref.files[0]))
    codes, healthy = rows["label"], rows.pop("healthy") == "1"
    if findings.other_findings != "negative":
        codes = codes.mask(codes.isin(["0", ""]) & ~healthy, OTHER_FINDING)
    # A finding that the report never mentions is blank, and that nearly always means absent.
    rows["label"], note = label_finding(codes, finding, findings, blank="negative")
    return Cases.build(refs, {**dict(rows.items()), "site": "chexpert"}, notes=[*notes, note])


def _read_split(file: Path, finding: str) -> pd.DataFrame:
    table = read_columns(file, list({"Path", "No Finding", finding}), list(SUBGROUPS))
    images = table["Path"].map(lambda path: _key(PurePosixPath(path.replace("\\", "/"))))
    rows = table.filter(SUBGROUPS).rename(columns=SUBGROUPS)
    rows = rows.assign(
        image=images,
        patient=images.map(lambda key: key.partition("/")[0]),
        label=read_codes(table[finding], file),
        healthy=read_codes(table["No Finding"], file),
        split=file.stem,
    )
    return one_row_per_image(rows, "image", file)


def _key(path: PurePath) -> str:
    """`patient/study/view`, whatever the folders above it are now called."""
    return "/".join([*path.parts[-3:-1], path.stem])


ADAPTER = Adapter(recognises, read)
