"""The benchmark's tasks. Defaults were chosen on the development tasks alone."""

from pathlib import Path
from typing import Any, NamedTuple

from medda.data.sources import read_cases
from medda.tables import write_csv

NETWORKS: dict[str, dict[str, Any]] = {
    "frozen": {"backbone": "vit_small_patch14_dinov2.lvd142m", "image_size": 168, "freeze": "all"},
    "fine_tuned": {"backbone": "resnet18.tv_in1k", "image_size": 128, "freeze": "none"},
}
NOT_MELANOMA = dict.fromkeys(["akiec", "bcc", "bkl", "df", "nv", "vasc"], "other")


class Task(NamedTuple):
    modality: str
    data: dict[str, Any]
    held_out: bool = False

    @property
    def simulated(self) -> bool:
        return "scanner" in self.data["target"]

    def recipe(self, network: str) -> dict[str, Any]:
        preprocessing = {"modality": self.modality}
        return {"data": self.data, "preprocessing": preprocessing, "model": NETWORKS[network]}


def tasks(data: Path, scratch: Path) -> dict[str, Task]:
    def part(folder: str, scanner: str | None = None, **where: str) -> dict[str, Any]:
        return {"path": str(data / folder), "where": where} | (
            {"scanner": scanner} if scanner else {}
        )

    def kermany(source: str, target: str, scanner: str | None = None) -> Task:
        folder = "kermany/chest_xray"
        sides = {
            "source": part(folder, split=source),
            "target": part(folder, scanner, split=target),
        }
        return Task("chest_xray", sides)

    def between(folder: str, column: str, source: str, target: str) -> dict[str, Any]:
        return {
            "source": part(folder, **{column: source}),
            "target": part(folder, **{column: target}),
        }

    def melanoma(site: str) -> Task:
        classes = {"rename": NOT_MELANOMA, "positive_class": "mel"}
        return Task("dermoscopy", between("ham10000", "site", "rosendahl", site) | classes, True)

    rare = kermany("test", "train").data | {"target": {"path": str(_rare_pneumonia(data, scratch))}}
    views = between("nih", "view", "AP", "PA")
    nih = {side: domain | {"finding": "pneumonia"} for side, domain in views.items()}
    brain = {
        "source": part("brain_tumor", split="train"),
        "target": part("brain_tumor", "mri_low_field", split="test"),
    }
    return {
        "kermany_train_to_test": kermany("train", "test"),
        "kermany_test_to_train": kermany("test", "train"),
        "kermany_rare_pneumonia": Task("chest_xray", rare),
        "ham10000_to_rosendahl": Task(
            "dermoscopy", between("ham10000", "site", "vidir_modern", "rosendahl")
        ),
        "office31_amazon_to_webcam": Task(
            "neutral", between("office31", "site", "amazon", "webcam")
        ),
        "kermany_portable": kermany("train", "test", "xray_portable"),
        "kermany_sharp_vendor": kermany("train", "test", "xray_sharp_vendor"),
        "melanoma_to_vidir_modern": melanoma("vidir_modern"),
        "melanoma_to_vienna_dias": melanoma("vienna_dias"),
        "melanoma_to_vidir_molemax": melanoma("vidir_molemax"),
        "nih_ap_to_pa": Task("chest_xray", nih, held_out=True),
        "brain_low_field": Task("mri", brain, held_out=True),
    }


def _rare_pneumonia(data: Path, scratch: Path) -> Path:
    """A manifest of Kermany's train split, with pneumonia thinned to 10% of the images."""
    manifest = scratch / "rare_pneumonia.csv"
    if not manifest.exists():
        train = read_cases(data / "kermany/chest_xray").table.query("split == 'train'")
        normal, ill = (train[train["label"] == name] for name in ("NORMAL", "PNEUMONIA"))
        kept = [*normal.index, *ill.sample(len(normal) // 9, random_state=0).index]
        write_csv(train.loc[kept, ["path", "label", "patient"]], manifest)
    return manifest
