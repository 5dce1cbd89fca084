"""Readers of public datasets in the layouts that their publishers use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.data.cases import Cases
    from medda.recipe.findings import FindingSettings


class Adapter(NamedTuple):
    """How to tell one published layout, and how to list its cases."""

    recognises: Callable[[Path], bool]
    read: Callable[[Path, "FindingSettings"], "Cases"]


def _entry(module: str, summary: str) -> Entry:
    return Entry(f"{__name__}.{module}:ADAPTER", summary)


ADAPTERS: Registry[Adapter] = Registry(
    "dataset",
    {
        "kermany": _entry("kermany", "Paediatric chest X-rays: pneumonia or normal"),
        "ham10000": _entry("ham10000", "Dermoscopy from four sites: seven diagnoses"),
        "brain_tumor": _entry("brain_tumor", "Brain MRI slices: three tumours or none"),
        "nih": _entry("nih", "NIH ChestX-ray14: one of 14 findings at a time"),
        "rsna": _entry("rsna", "RSNA pneumonia challenge: chest DICOM"),
        "chexpert": _entry("chexpert", "CheXpert: one finding at a time, with uncertain labels"),
        "tuberculosis": _entry("tuberculosis", "Montgomery and Shenzhen chest X-rays"),
        "medmnist": _entry("medmnist", "A MedMNIST .npz archive"),
        "office": _entry("office", "Office-31 and its kin: domain/images/class"),
    },
)
