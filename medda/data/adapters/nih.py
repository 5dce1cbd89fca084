"""NIH ChestX-ray14 (Wang et al., CVPR 2017): `Data_Entry_2017*.csv`, beside its image folders."""

from pathlib import Path

import pandas as pd

from medda.data.adapters import Adapter
from medda.data.adapters.published import files_named, join_images, read_columns, require_files
from medda.data.cases import Cases
from medda.data.findings import OTHER_FINDING, choose_finding, label_finding
from medda.data.manifests import one_row_per_image
from medda.recipe.findings import FindingSettings

TABLE = r"Data_Entry_2017.*\.csv"
FINDINGS = [
    "Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumonia",
    "Pneumothorax", "Consolidation", "Edema", "Emphysema", "Fibrosis", "Pleural_Thickening",
    "Hernia",
]  # fmt: skip
REQUIRED = {"Image Index": "image", "Finding Labels": "label", "Patient ID": "patient"}
OPTIONAL = {
    "Patient Gender": "sex",
    "Patient Sex": "sex",
    "Patient Age": "age",
    "View Position": "view",
}
SPLIT_LISTS = {"train": "train_val_list.txt", "test": "test_list.txt"}


def recognises(path: Path) -> bool:
    return bool(files_named(path, TABLE))


def read(path: Path, findings: FindingSettings) -> Cases:
    finding = choose_finding(findings, FINDINGS)
    file = require_files(path, TABLE, "Data_Entry_2017.csv")[-1]  # The latest revision.
    table = read_columns(file, list(REQUIRED), list(OPTIONAL)).rename(columns=REQUIRED | OPTIONAL)
    table["image"] = table["image"].str.removesuffix(".png")
    table = one_row_per_image(table, "image", file)
    table["split"] = _published_splits(table["image"], path)
    rows, refs, notes = join_images(table, path)
    codes = rows["label"].map(lambda listed: _code(listed, finding))
    rows["label"], note = label_finding(codes, finding, findings)
    return Cases.build(refs, {**dict(rows.items()), "site": "nih"}, notes=[*notes, note])


def _code(listed: str, finding: str) -> str:
    if finding in listed.split("|"):
        return "1"
    return {"No Finding": "0", "": ""}.get(listed, OTHER_FINDING)


def _published_splits(images: pd.Series, folder: Path) -> list[str]:
    split_of = {
        name.removesuffix(".png"): split
        for split, listing in SPLIT_LISTS.items()
        for file in files_named(folder, listing)
        for name in file.read_text(encoding="utf-8-sig").split()
    }
    return [split_of.get(image, "") for image in images.tolist()]


ADAPTER = Adapter(recognises, read)
