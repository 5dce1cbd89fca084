"""Where the public datasets are, and on what terms."""

from typing import NamedTuple


class RemoteFile(NamedTuple):
    name: str
    address: str
    checksum: str


class OpenDataset(NamedTuple):
    """A set with an open address and a checksum."""

    credit: str
    licence: str
    folder: str
    """The default name of its folder. An archive's own folder of this name is not repeated."""
    files: tuple[RemoteFile, ...]
    recipe: str
    overrides: tuple[str, ...] = ()
    """What the recipe needs to be told for this set."""


def _medmnist(name: str, md5: str, licence: str, *overrides: str) -> OpenDataset:
    file = f"{name}_224.npz"
    address = f"https://zenodo.org/records/10519652/files/{file}?download=1"
    return OpenDataset(
        "MedMNIST: Yang et al., Scientific Data 2023",
        licence,
        name,
        (RemoteFile(file, address, f"md5:{md5}"),),
        "pneumonia_dsan.yaml",
        ("data.dataset=medmnist", *overrides),
    )


_DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile"
_ATTRIBUTION = "CC BY 4.0 (credit the authors)"
_NON_COMMERCIAL = "CC BY-NC 4.0 (credit the authors; no commercial use)"

OPEN_DATASETS = {
    "kermany": OpenDataset(
        "Kermany et al., Cell 2018",
        _ATTRIBUTION,
        "chest_xray",
        (
            RemoteFile(
                "ChestXRay2017.zip",
                "https://data.mendeley.com/public-files/datasets/rscbjbr9sj/files/"
                "f12eaf6d-6023-432f-acc9-80c9d7393433/file_downloaded",
                "sha256:13efc055629733dbab07877f8b3c9f81097840dbcdaa326a8542322c2281ce36",
            ),
        ),
        "pneumonia_dsan.yaml",
    ),
    "ham10000": OpenDataset(
        "Tschandl et al., Scientific Data 2018",
        _NON_COMMERCIAL,
        "ham10000",
        (
            RemoteFile(
                "HAM10000_metadata.csv",
                f"{_DATAVERSE}/4338392?format=original",
                "sha256:de17ec44cb25ea9c3f6378ba18d69224c740afd62e86ec2edc6a894d6aa663d3",
            ),
            RemoteFile(
                "HAM10000_images_part_1.zip",
                f"{_DATAVERSE}/3172585",
                "md5:4639bfa73ab251610530a97c898e6e46",
            ),
            RemoteFile(
                "HAM10000_images_part_2.zip",
                f"{_DATAVERSE}/3172584",
                "md5:da43d6cc50f6613013be07e8986b384b",
            ),
        ),
        "ham10000_dsan.yaml",
    ),
    "pneumoniamnist": _medmnist("pneumoniamnist", "d6a3c71de1b945ea11211b03746c1fe1", _ATTRIBUTION),
    "dermamnist": _medmnist(
        "dermamnist",
        "8974907d8e169bef5f5b96bc506ae45d",
        _NON_COMMERCIAL,
        "preprocessing.modality=dermoscopy",
    ),
}

WHERE_TO_ASK = {
    "brain_tumor": "Kaggle, which needs an account: "
    "https://www.kaggle.com/datasets/sartajbhuvaji/brain-tumor-classification-mri",
    "nih": "the NIH Clinical Center: https://nihcc.app.box.com/v/ChestXray-NIHCC",
    "rsna": "Kaggle, after accepting the challenge's rules: "
    "https://www.kaggle.com/c/rsna-pneumonia-detection-challenge",
    "chexpert": "Stanford, after accepting its research use agreement: "
    "https://stanfordmlgroup.github.io/competitions/chexpert/",
    "tuberculosis": "the US National Library of Medicine, which asks that it not be passed on: "
    "https://data.lhncbc.nlm.nih.gov/public/Tuberculosis-Chest-X-ray-Datasets/",
    "medmnist": "https://medmnist.com/ (medda fetches pneumoniamnist and dermamnist by name)",
    "office": "the authors of Office-31 (Saenko et al., ECCV 2010): "
    "https://faculty.cc.gatech.edu/~judy/domainadapt/",
}
