"""The Shenzhen and Montgomery sets (Jaeger et al. 2014): `CXR_png/CHNCXR_0001_0.png`."""

import re
from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.cases import Cases
from medda.data.findings import refuse_findings
from medda.data.folders import require_images
from medda.errors import InputError
from medda.imaging.refs import ImageRef
from medda.recipe.findings import FindingSettings

NAME = re.compile(r"(?P<patient>(?P<site>CHN|MCU)CXR_\d+)_(?P<label>[01])")
SITES = {"CHN": "shenzhen", "MCU": "montgomery"}
LABELS = {"0": "normal", "1": "tuberculosis"}


def recognises(path: Path) -> bool:
    places = ("", "CXR_png/", "*/CXR_png/", "*/*/CXR_png/")
    return path.is_dir() and any(
        NAME.fullmatch(file.stem) for place in places for file in path.glob(f"{place}*CXR_*")
    )


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    images, notes, _ = require_images(path)
    named = {
        ref: match
        for ref in images
        if (match := NAME.fullmatch(ref.files[0].stem)) and not _is_mask(ref, path)
    }
    if not named:
        raise InputError(
            f"{path} has no image named like CHNCXR_0001_0.png or MCUCXR_0001_0.png. "
            "Give the folder that holds ChinaSet_AllFiles and MontgomerySet."
        )
    columns = {
        "patient": [match["patient"] for match in named.values()],
        "site": [SITES[match["site"]] for match in named.values()],
        "label": [LABELS[match["label"]] for match in named.values()],
    }
    others = len(images) - len(named)
    notes += [f"Other images, left out: {others:,}."] if others else []
    return Cases.build(list(named), columns, notes=notes)


def _is_mask(ref: ImageRef, root: Path) -> bool:
    """Lung masks have the very names of their X-rays."""
    return "mask" in str(ref.files[0].parent.relative_to(root)).lower()


ADAPTER = Adapter(recognises, read)
