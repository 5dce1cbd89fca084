"""Tschandl et al., Sci Data 2018: `HAM10000_metadata[.csv]`, beside one or two image folders."""

from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.adapters.published import files_named, join_images, read_columns, require_files
from medda.data.cases import Cases
from medda.data.findings import refuse_findings
from medda.data.manifests import one_row_per_image
from medda.names import plain_number
from medda.recipe.findings import FindingSettings

TABLE = r"HAM10000_metadata(\.csv|\.tab)?"
NAMES = {"image_id": "image", "lesion_id": "patient", "dx": "label", "dataset": "site"}


def recognises(path: Path) -> bool:
    return bool(files_named(path, TABLE))


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    file = require_files(path, TABLE, "HAM10000_metadata.csv")[0]
    optional = ["dataset", "sex", "age", "localization"]
    table = read_columns(file, ["image_id", "lesion_id", "dx"], optional).rename(columns=NAMES)
    rows, refs, notes = join_images(one_row_per_image(table, "image", file), path)
    if "age" in rows:
        rows["age"] = rows["age"].map(plain_number)
    if "sex" in rows:
        rows["sex"] = rows["sex"].replace("unknown", "")
    if "site" not in rows:
        notes.append("The table has no sites. Harvard Dataverse's has them, in `dataset`.")
    return Cases.build(refs, dict(rows.items()), "lesion", notes)


ADAPTER = Adapter(recognises, read)
