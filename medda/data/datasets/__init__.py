"""Public datasets. Their names are known here without importing any reader."""

from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.data.datasets.adapters import Adapter

ADAPTERS: "Registry[type[Adapter]]" = Registry(
    "dataset",
    {
        "kermany": Entry("adapters:Kermany", "Paediatric chest X-rays: pneumonia or normal"),
        "ham10000": Entry("adapters:Ham10000", "Dermoscopy from four sites: seven diagnoses"),
        "brain_tumor": Entry("adapters:BrainTumor", "Brain MRI slices: three tumours or none"),
        "nih": Entry("adapters:Nih", "NIH ChestX-ray14: one of 14 findings at a time"),
        "rsna": Entry("adapters:Rsna", "RSNA pneumonia challenge: chest DICOM"),
        "chexpert": Entry(
            "adapters:CheXpert", "CheXpert: one finding at a time, with uncertain labels"
        ),
        "tuberculosis": Entry("adapters:Tuberculosis", "Montgomery and Shenzhen chest X-rays"),
        "medmnist": Entry("adapters:MedMnist", "A MedMNIST .npz archive"),
        "office": Entry("adapters:Office", "Office-31 and its kin: domain/images/class"),
    },
    package=__name__,
)
