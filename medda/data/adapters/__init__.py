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


ADAPTERS: Registry[Adapter] = Registry(
    "dataset",
    {
        "kermany": Entry("kermany:ADAPTER", "Paediatric chest X-rays: pneumonia or normal"),
        "ham10000": Entry("ham10000:ADAPTER", "Dermoscopy from four sites: seven diagnoses"),
        "brain_tumor": Entry("brain_tumor:ADAPTER", "Brain MRI slices: three tumours or none"),
        "nih": Entry("nih:ADAPTER", "NIH ChestX-ray14: one of 14 findings at a time"),
        "rsna": Entry("rsna:ADAPTER", "RSNA pneumonia challenge: chest DICOM"),
        "chexpert": Entry(
            "chexpert:ADAPTER", "CheXpert: one finding at a time, with uncertain labels"
        ),
        "tuberculosis": Entry("tuberculosis:ADAPTER", "Montgomery and Shenzhen chest X-rays"),
        "medmnist": Entry("medmnist:ADAPTER", "A MedMNIST .npz archive"),
        "office": Entry("office:ADAPTER", "Office-31 and its kin: domain/images/class"),
    },
    package=__name__,
)
