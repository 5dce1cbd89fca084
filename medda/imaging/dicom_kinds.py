"""What DICOM headers say an image is of, in terms that hospitals share.

One site writes CR, CHEST and PA where another writes DX, THORAX and AP. A word that is not listed
here tells nothing, so an image is never refused for a local spelling.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from medda.imaging.settings import Modality

Kinds = Mapping[str, Collection[str]]
"""By aspect: `modality`, `body_part` or `view`."""

KEYWORDS = ("Modality", "BodyPartExamined", "ViewPosition", "SeriesDescription")

_WORDS = {
    "modality": {
        "radiograph": "CR DX RG MG PX IO",
        "fluoroscopy": "XA RF",
        "CT": "CT",
        "MRI": "MR",
        "ultrasound": "US IVUS",
        "nuclear medicine": "NM PT",
        "OCT": "OPT OCT IVOCT",
        "photograph": "XC OP DMS ES GM SM",
    },
    "body_part": {
        "head": "HEAD SKULL BRAIN FACE ORBIT SINUS JAW MANDIBLE MAXILLA TMJ NOSE NECK HEADNECK",
        "chest": "CHEST THORAX TORAX LUNG LUNGS HEART MEDIASTINUM RIB RIBS CHESTABDOMEN",
        "breast": "BREAST",
        "abdomen": "ABDOMEN LIVER KIDNEY PANCREAS COLON KUB ABDOMENPELVIS CHESTABDOMEN",
        "pelvis": "PELVIS HIP PROSTATE BLADDER UTERUS ABDOMENPELVIS",
        "spine": "SPINE CSPINE TSPINE LSPINE SSPINE CTSPINE TLSPINE LSSPINE COCCYX NECK",
        "shoulder": "SHOULDER CLAVICLE SCAPULA HUMERUS",
        "arm": "ARM HUMERUS ELBOW FOREARM EXTREMITY",
        "hand": "HAND WRIST FINGER THUMB EXTREMITY",
        "leg": "LEG THIGH FEMUR TIBIA FIBULA KNEE PATELLA EXTREMITY",
        "foot": "FOOT ANKLE TOE CALCANEUS EXTREMITY",
    },
    "view": {
        "frontal": "AP PA FRONTAL",
        "lateral": "LL RL LAT LATERAL",
        "craniocaudal": "CC",
        "mediolateral oblique": "MLO",
    },
}
_IMPLIED: dict[str, Kinds] = {
    "chest_xray": {"modality": ["radiograph"], "body_part": ["chest"], "view": ["frontal"]},
    "mri": {"modality": ["MRI"]},
    "ct": {"modality": ["CT"]},
    "ultrasound": {"modality": ["ultrasound"]},
    **{name: {"modality": ["photograph"]} for name in ("dermoscopy", "fundus", "microscopy")},
}


def kinds_of(tags: Mapping[str, str]) -> dict[str, list[str]]:
    """From the `KEYWORDS` of one image. An aspect that they leave open has no kinds."""
    modality, part, view, description = (tags.get(keyword, "") for keyword in KEYWORDS)
    kinds = {"modality": _named("modality", modality), "body_part": [], "view": []}
    # A mole is a mole on any limb, and a probe's preset often names the previous patient's organ.
    if kinds["modality"] not in (["photograph"], ["ultrasound"]):
        kinds["body_part"] = _named("body_part", "BREAST" if modality == "MG" else part)
    if kinds["modality"] in ([], ["radiograph"]):
        kinds["view"] = _named("view", view or description)
    return kinds


def kinds_among(images: Sequence[Mapping[str, str]], rarest: float) -> Kinds:
    """The kinds with a share of `rarest` or more, for each aspect that half the images state."""
    described, found = [kinds_of(tags) for tags in images], {}
    for aspect in _WORDS:
        stated = [kinds[aspect] for kinds in described if kinds[aspect]]
        counts = Counter(kind for kinds in stated for kind in kinds)
        common = sorted(kind for kind, count in counts.items() if count >= rarest * len(stated))
        if common and 2 * len(stated) >= len(images):
            found[aspect] = common
    return found


def implied_by(modality: Modality) -> Kinds:
    """What a pipeline is for, which stands in where the training images have no headers."""
    return _IMPLIED.get(modality, {})


def mismatch(tags: Mapping[str, str], known: Kinds) -> str:
    """Why an image is of none of the known kinds; empty if it may be of one."""
    for aspect, kinds in kinds_of(tags).items():
        if kinds and known.get(aspect) and set(kinds).isdisjoint(known[aspect]):
            name = aspect.replace("_", " ")
            return f"its {name} is {_either(kinds)}, and the model's is {_either(known[aspect])}"
    return ""


def _named(aspect: str, text: str) -> list[str]:
    words = set(re.findall("[A-Z]+", text.upper()))
    return [kind for kind, names in _WORDS[aspect].items() if words.intersection(names.split())]


def _either(kinds: Iterable[str]) -> str:
    return " or ".join(kinds)
