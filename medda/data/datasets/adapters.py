"""Readers of public datasets in the layouts that their publishers use."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import reduce
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import ClassVar
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from medda.data.cases import Cases
from medda.data.findings import columns_of_findings, list_codes
from medda.data.labelling import (
    OTHER_FINDING,
    choose_finding,
    label_by_listed_finding,
    label_finding,
    read_codes,
)
from medda.data.sources.folder_names import is_clinical, is_numbered, names_a_kind, names_a_patient
from medda.data.sources.folders import read_folder, require_images, subfolders
from medda.data.sources.headers import with_headers
from medda.data.sources.manifests import one_row_per_image
from medda.errors import InputError, some_of
from medda.findings import NO_FINDING, Findings
from medda.imaging.archives import array_shapes
from medda.imaging.refs import ImageRef
from medda.imaging.scan import DecodingError
from medda.names import plain_number, split_named
from medda.recipe.data import FindingSettings, SeveralFindings
from medda.tables import read_table


class Adapter(ABC):
    """How to tell one published layout, and how to list its cases."""

    @abstractmethod
    def recognises(self, path: Path) -> bool: ...

    @abstractmethod
    def read(self, path: Path, findings: FindingSettings) -> Cases:
        """A set with classes, and no table of findings, ends with `label_by_listed_finding`."""


class Kermany(Adapter):
    """Kermany et al., Cell 2018: `[split/]NORMAL|PNEUMONIA/name.jpeg`, named by patient."""

    # The numbers restart for bacteria and virus, so the subtype is part of the patient.
    UNMISTAKABLE = r"person\d+_(?:bacteria|virus)(?=_\d)|(?:NORMAL2-IM|BACTERIA|VIRUS)-\d+(?=-\d)"
    PATIENT = re.compile(UNMISTAKABLE + r"|(?:IM|NORMAL)-\d+(?=-\d)")
    FOLDERS_SEARCHED = 10

    def recognises(self, path: Path) -> bool:
        """By file names alone, so that a split or a class folder is told as well as the root."""
        return any(re.match(self.UNMISTAKABLE, name) for name in self._file_names(path, depth=3))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        cases = read_folder(self._without_second_copy(path), patients_in_file_names=False)
        matches = [self.PATIENT.match(ref.files[0].name) for ref in cases.refs]
        known = cases.known_columns()
        named = pd.Series([match[0] if match else None for match in matches], dtype=str)
        cases = cases.with_columns(
            patient=named.fillna(known["patient"]),
            site=known["site"].mask(named.notna(), "kermany"),
        )
        return label_by_listed_finding(cases, findings, path)

    def _file_names(self, folder: Path, depth: int) -> list[str]:
        if not folder.is_dir():
            return []
        names = [child.name for child in folder.iterdir()]
        for child in islice(subfolders(folder), self.FOLDERS_SEARCHED if depth else 0):
            names += self._file_names(child, depth - 1)
        return names

    def _without_second_copy(self, path: Path) -> Path:
        """Kaggle's archive holds the splits twice: in `chest_xray`, and again one level down."""
        children = subfolders(path)
        if [child.name for child in children] == ["chest_xray"]:
            return self._without_second_copy(children[0])
        has_splits = any(split_named(child.name) for child in children)
        return path / "chest_xray" if has_splits and path / "chest_xray" in children else path


class Ham10000(Adapter):
    """Tschandl et al., Sci Data 2018: `HAM10000_metadata[.csv]`, beside its image folders."""

    TABLE = r"HAM10000_metadata(\.csv|\.tab)?"

    def recognises(self, path: Path) -> bool:
        return bool(_files_named(path, self.TABLE))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        file = _require_files(path, self.TABLE, "HAM10000_metadata.csv")[0]
        optional = ["dataset", "sex", "age", "localization"]
        table = _read_columns(file, ["image_id", "lesion_id", "dx"], optional).rename(
            columns={"image_id": "image", "lesion_id": "patient", "dx": "label", "dataset": "site"}
        )
        rows, refs, notes = _join_images(one_row_per_image(table, "image", file), path)
        if "age" in rows:
            rows["age"] = rows["age"].map(plain_number)
        if "sex" in rows:
            rows["sex"] = rows["sex"].replace("unknown", "")
        if "site" not in rows:
            notes.append("The table has no sites. Harvard Dataverse's has them, in `dataset`.")
        cases = Cases.build(refs, dict(rows.items()), "lesion", notes)
        return label_by_listed_finding(cases, findings, path)


class BrainTumor(Adapter):
    """Bhuvaji et al. 2020: `Training|Testing/class/image`, with no patient identifiers."""

    def recognises(self, path: Path) -> bool:
        classes = {child.name.removesuffix("_tumor") for child in subfolders(path / "Training")}
        return classes >= {"glioma", "meningioma", "pituitary"}

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        note = "No patients are published, so one patient's slices may lie in several splits."
        cases = read_folder(path).with_columns(site="brain_tumor").with_notes(note)
        return label_by_listed_finding(cases, findings, path)


class Nih(Adapter):
    """NIH ChestX-ray14 (Wang et al., CVPR 2017): `Data_Entry_2017*.csv` and image folders."""

    TABLE = r"Data_Entry_2017.*\.csv"
    FINDINGS = (
        "Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumonia",
        "Pneumothorax", "Consolidation", "Edema", "Emphysema", "Fibrosis", "Pleural_Thickening",
        "Hernia",
    )  # fmt: skip

    def recognises(self, path: Path) -> bool:
        return bool(_files_named(path, self.TABLE))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        finding = choose_finding(findings, self.FINDINGS)
        file = _require_files(path, self.TABLE, "Data_Entry_2017.csv")[-1]  # The latest revision.
        required = {"Image Index": "image", "Finding Labels": "label", "Patient ID": "patient"}
        optional = {
            "Patient Gender": "sex",
            "Patient Sex": "sex",
            "Patient Age": "age",
            "View Position": "view",
        }
        table = _read_columns(file, required, optional).rename(columns=required | optional)
        table["image"] = table["image"].str.removesuffix(".png")
        table = one_row_per_image(table, "image", file)
        table["split"] = self._published_splits(table["image"], path)
        rows, refs, notes = _join_images(table, path)
        if not isinstance(findings, SeveralFindings):
            codes = rows["label"].map(lambda listed: self._code(listed, finding))
            rows["label"], note = label_finding(codes, finding, findings)
            notes.append(note)
        return Cases.build(refs, {**dict(rows.items()), "site": "nih"}, notes=notes)

    def _code(self, listed: str, finding: str) -> str:
        if finding in listed.split("|"):
            return "1"
        return {"No Finding": "0", "": ""}.get(listed, OTHER_FINDING)

    def _published_splits(self, images: pd.Series, folder: Path) -> list[str]:
        split_of = {
            name.removesuffix(".png"): split
            for split, listing in (("train", "train_val_list.txt"), ("test", "test_list.txt"))
            for file in _files_named(folder, listing)
            for name in file.read_text(encoding="utf-8-sig").split()
        }
        return [split_of.get(image, "") for image in images.tolist()]


class Rsna(Adapter):
    """The RSNA pneumonia challenge (Shih et al. 2019): DICOM files, and a row for each box."""

    TABLE = r"stage_[12]_train_labels\.csv"

    def recognises(self, path: Path) -> bool:
        return bool(_files_named(path, self.TABLE))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        file = _require_files(path, self.TABLE, "stage_2_train_labels.csv")[-1]
        boxes = _read_columns(file, ["patientId", "Target"])
        boxes["Target"] = read_codes(boxes["Target"], file)
        boxes = boxes.rename(columns={"patientId": "image", "Target": "label"})
        rows, refs, notes = _join_images(one_row_per_image(boxes, "image", file), path)
        labels, note = label_finding(rows["label"], "pneumonia", FindingSettings())
        cases = Cases.build(refs, {"label": labels, "site": "rsna"}, notes=[*notes, note])
        # Despite its name, `patientId` is new for each image, and so is the headers' PatientID.
        return label_by_listed_finding(with_headers(cases).with_columns(patient=""), findings, path)


class CheXpert(Adapter):
    """Irvin et al., AAAI 2019: `train.csv`, `valid.csv` and `split/patient/study/view`."""

    TABLES = r"(train|valid)\.csv"
    BATCH = re.compile(r"batch[\W_]*[1-4]", re.IGNORECASE)
    FINDINGS = (
        "No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion",
        "Edema", "Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion",
        "Pleural Other", "Fracture", "Support Devices",
    )  # fmt: skip

    def recognises(self, path: Path) -> bool:
        """By the layout, because many a user's own manifest is called train.csv."""
        views = "patient*/study*/view*_frontal.*"
        folders = [path / "train", path / "valid", *self._batches(path)]
        folders += [batch / "valid" for batch in self._batches(path)]
        has_views = any(next(folder.glob(views), None) for folder in folders)
        return has_views and bool(_files_named(self._folder_of_tables(path), self.TABLES))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        chosen = self._chosen(findings)
        files = _require_files(self._folder_of_tables(path), self.TABLES, "train.csv")
        tables = [self._read_split(file, chosen) for file in files]
        table = pd.concat(tables, ignore_index=True).fillna("")
        rows, refs, notes = _join_images(table, path, lambda ref: self._key(ref.files[0]))
        cells, healthy = rows[chosen], rows.pop("healthy") == "1"
        # A finding that the report never mentions is blank, and that nearly always means absent.
        if isinstance(findings, SeveralFindings):
            labels, note = list_codes(cells, findings, files[0], blank="negative")
        else:
            codes = cells[chosen[0]]
            if findings.other_findings != "negative":
                codes = codes.mask(codes.isin(["0", ""]) & ~healthy, OTHER_FINDING)
            labels, note = label_finding(codes, chosen[0], findings, blank="negative")
        rows = rows.drop(columns=chosen).assign(label=labels, site="chexpert")
        return Cases.build(refs, dict(rows.items()), notes=[*notes, note])

    def _chosen(self, findings: FindingSettings) -> list[str]:
        if not isinstance(findings, SeveralFindings):
            return [choose_finding(findings, self.FINDINGS)]
        own = [name for name in self.FINDINGS if name != NO_FINDING]
        return columns_of_findings(own, findings) or own

    def _batches(self, path: Path) -> list[Path]:
        """Stanford's download is four archives. The first has the tables and `valid`, and the
        others have patients' folders. Unpacking may put each inside a folder of the same name."""
        outer = [folder for folder in subfolders(path) if self.BATCH.search(folder.name)]
        return outer + [folder / folder.name for folder in outer]

    def _folder_of_tables(self, path: Path) -> Path:
        places = (path, *self._batches(path))
        return next((place for place in places if _files_named(place, self.TABLES)), path)

    def _read_split(self, file: Path, chosen: list[str]) -> pd.DataFrame:
        subgroups = {"Sex": "sex", "Age": "age", "Frontal/Lateral": "projection", "AP/PA": "view"}
        table = _read_columns(file, {"Path", NO_FINDING, *chosen}, subgroups)
        images = table["Path"].map(lambda path: self._key(PurePosixPath(path.replace("\\", "/"))))
        rows = table.filter(subgroups).rename(columns=subgroups)
        codes = {finding: read_codes(table[finding], file) for finding in chosen}
        rows = rows.assign(
            image=images,
            patient=images.map(lambda key: key.partition("/")[0]),
            **codes,
            label=reduce(lambda left, right: left + "," + right, codes.values()),
            healthy=read_codes(table[NO_FINDING], file),
            split=file.stem,
        )
        return one_row_per_image(rows, "image", file)  # By `label`, repeated rows must agree.

    def _key(self, path: PurePath) -> str:
        """`patient/study/view`, whatever the folders above it are now called."""
        return "/".join([*path.parts[-3:-1], path.stem])


class Tuberculosis(Adapter):
    """The Shenzhen and Montgomery sets (Jaeger et al. 2014): `CXR_png/CHNCXR_0001_0.png`."""

    NAME = re.compile(r"(?P<patient>(?P<site>CHN|MCU)CXR_\d+)_(?P<label>[01])")

    def recognises(self, path: Path) -> bool:
        places = ("", "CXR_png/", "*/CXR_png/", "*/*/CXR_png/")
        return path.is_dir() and any(
            self.NAME.fullmatch(file.stem)
            for place in places
            for file in path.glob(f"{place}*CXR_*")
        )

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        images, notes, _ = require_images(path)
        named = {
            ref: match
            for ref in images
            if (match := self.NAME.fullmatch(ref.files[0].stem)) and not self._is_mask(ref, path)
        }
        if not named:
            raise InputError(
                f"{path} has no image named like CHNCXR_0001_0.png or MCUCXR_0001_0.png. "
                "Give the folder that holds ChinaSet_AllFiles and MontgomerySet."
            )
        sites = {"CHN": "shenzhen", "MCU": "montgomery"}
        labels = {"0": "normal", "1": "tuberculosis"}
        columns = {
            "patient": [match["patient"] for match in named.values()],
            "site": [sites[match["site"]] for match in named.values()],
            "label": [labels[match["label"]] for match in named.values()],
        }
        others = len(images) - len(named)
        notes += [f"Other images, left out: {others:,}."] if others else []
        cases = Cases.build(list(named), columns, notes=notes)
        return label_by_listed_finding(cases, findings, path)

    def _is_mask(self, ref: ImageRef, root: Path) -> bool:
        """Lung masks have the very names of their X-rays."""
        return "mask" in str(ref.files[0].parent.relative_to(root)).lower()


class MedMnist(Adapter):
    """MedMNIST (Yang et al., Sci Data 2023): one `.npz` with images and labels for each split."""

    ARCHIVE = r".*mnist.*\.npz"
    CLASS_NAMES: ClassVar = {
        "pneumoniamnist": ("normal", "pneumonia"),
        "dermamnist": ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"),
        "breastmnist": ("malignant", "normal or benign"),
    }
    """The other archives' classes go by their numbers."""

    def recognises(self, path: Path) -> bool:
        is_archive = path.is_file() and path.suffix.lower() == ".npz"
        return is_archive or bool(_files_named(path, self.ARCHIVE))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        archives = [path] if path.is_file() else _files_named(path, self.ARCHIVE)
        if len(archives) != 1:
            found = some_of([archive.name for archive in archives]) or "no MedMNIST archive"
            raise InputError(f"{path} holds {found}. Give the path of one .npz file.")
        [archive] = archives
        by_split = self._read_labels(archive)
        places = [(split, index) for split, rows in by_split.items() for index in range(len(rows))]
        refs = [ImageRef((archive,), f"{split}_images/{index}") for split, index in places]
        numbers = np.concatenate(list(by_split.values()))
        cases = Cases.build(refs, {"split": [split for split, _ in places]})
        if numbers.shape[1] == len(Nih.FINDINGS):
            labels, note = self._label_chest_finding(numbers, findings)
            return cases.with_columns(label=labels).with_notes(note)
        names = dict(enumerate(self.CLASS_NAMES.get(archive.stem.lower().partition("_")[0], ())))
        classes = [names.get(number, str(number)) for number in numbers[:, 0].tolist()]
        return label_by_listed_finding(cases.with_columns(label=classes), findings, path)

    def _read_labels(self, archive: Path) -> dict[str, NDArray[np.int64]]:
        try:
            array_shapes(archive)  # NumPy would set aside whatever a header announces.
            with np.load(archive, allow_pickle=False) as arrays:
                by_split = {
                    split: np.column_stack([arrays[f"{split}_labels"]]).astype(np.int64)
                    for split in ("train", "val", "test")
                    if f"{split}_images" in arrays
                }
        except DecodingError as error:
            raise InputError(f"{archive} cannot be read: {error}.") from error
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{archive} is damaged or not from MedMNIST. Fetch it again."
            ) from error
        widths = {labels.shape[1] for labels in by_split.values()}
        if widths not in ({1}, {len(Nih.FINDINGS)}):
            raise InputError(
                f"{archive} is not laid out like MedMNIST. It needs train_images, and train_labels "
                "with one class number for each image; or the same for val or test."
            )
        return by_split

    def _label_chest_finding(
        self, flags: NDArray[np.int64], findings: FindingSettings
    ) -> tuple[pd.Series, str]:
        """ChestMNIST has a column for each finding of the NIH set."""
        if isinstance(findings, SeveralFindings):
            return pd.Series(Findings(Nih.FINDINGS).decode(flags)), "Labelled by all its findings."
        finding = choose_finding(findings, Nih.FINDINGS)
        has_finding = flags[:, Nih.FINDINGS.index(finding)] == 1
        codes = np.select([has_finding, flags.any(axis=1)], ["1", OTHER_FINDING], "0")
        return label_finding(pd.Series(codes), finding, findings)


class Office(Adapter):
    """Office-31, Office-Home and their kin: `domain/[images/]class/image`."""

    def recognises(self, path: Path) -> bool:
        """Two or more domains with `images/class`. Without `images`, they could be classes."""
        domains = subfolders(path)
        return len(domains) > 1 and all(map(self._is_domain, domains))

    def read(self, path: Path, findings: FindingSettings) -> Cases:
        is_one_domain = (path / "images").is_dir() or not any(map(subfolders, subfolders(path)))
        domains = (
            [path] if is_one_domain else [child for child in subfolders(path) if subfolders(child)]
        )
        parts = [read_folder(domain).with_columns(site=domain.name) for domain in domains]
        cases = Cases.concatenate(parts)
        if not cases.has_label.any():
            raise InputError(
                f"{path} has no class folders. Give the folder that holds the domains."
            )
        return label_by_listed_finding(cases, findings, path)

    def _is_domain(self, folder: Path) -> bool:
        """`class/images/patient` and `patient/images/study` have the same shape."""
        classes = [child.name for child in subfolders(folder / "images")]
        is_something_else = (
            split_named(folder.name) or is_clinical(folder.name) or names_a_patient(folder.name)
        )
        are_patients = all(is_numbered(name) and not names_a_kind(name) for name in classes)
        return not (is_something_else or are_patients)


def _files_named(folder: Path, pattern: str) -> list[Path]:
    """The files directly in `folder` whose whole name matches, in any letter case."""
    if not folder.is_dir():
        return []
    name = re.compile(pattern, re.IGNORECASE)
    return sorted(file for file in folder.iterdir() if name.fullmatch(file.name) and file.is_file())


def _require_files(folder: Path, pattern: str, example: str) -> list[Path]:
    if files := _files_named(folder, pattern):
        return files
    raise InputError(f"{folder} has no {example}. Give the dataset's folder that holds it.")


def _read_columns(
    path: Path, required: Collection[str], optional: Collection[str] = ()
) -> pd.DataFrame:
    """These columns of a published table, less the optional ones that it lacks."""
    table = read_table(path, [*required, *optional])
    if missing := [name for name in required if name not in table]:
        raise InputError(f"{path} lacks the columns {some_of(missing)}. Use the published table.")
    return table[[name for name in (*required, *optional) if name in table]]


def _stem(ref: ImageRef) -> str:
    """Without its extension, a name survives conversion to another format."""
    return ref.files[0].stem


def _join_images(
    table: pd.DataFrame, folder: Path, key: Callable[[ImageRef], str] = _stem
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
