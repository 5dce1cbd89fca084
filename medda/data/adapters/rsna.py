"""The RSNA pneumonia challenge (Shih et al. 2019): DICOM files, and a table row for each box."""

from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.adapters.published import files_named, join_images, read_columns, require_files
from medda.data.cases import Cases
from medda.data.findings import label_finding, read_codes, refuse_findings
from medda.data.headers import with_headers
from medda.data.manifests import one_row_per_image
from medda.recipe.findings import FindingSettings

TABLE = r"stage_[12]_train_labels\.csv"


def recognises(path: Path) -> bool:
    return bool(files_named(path, TABLE))


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    file = require_files(path, TABLE, "stage_2_train_labels.csv")[-1]
    boxes = read_columns(file, ["patientId", "Target"])
    boxes["Target"] = read_codes(boxes["Target"], file)
    boxes = boxes.rename(columns={"patientId": "image", "Target": "label"})
    rows, refs, notes = join_images(one_row_per_image(boxes, "image", file), path)
    labels, note = label_finding(rows["label"], "pneumonia", findings)
    cases = Cases.build(refs, {"label": labels, "site": "rsna"}, notes=[*notes, note])
    # Despite its name, `patientId` is new for each image, and so is the headers' PatientID.
    return with_headers(cases).with_columns(patient="")


ADAPTER = Adapter(recognises, read)
