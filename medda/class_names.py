"""What the names of classes tell: which of two is the finding."""

import re
from collections.abc import Iterable, Sequence

from medda.names import fold

# Spreadsheets translate TRUE and FALSE when they save a table.
YES = frozenset(
    {"1", "+", "yes", "y", "true", "present", "positive", "pos", "wahr", "vrai", "verdadero"}
)
NO = frozenset(
    {"0", "-", "no", "n", "false", "absent", "negative", "neg", "falsch", "faux", "falso"}
)
# 1 is the finding only because 0 is not. Beside anything else it is a code, as in grade 1.
ILL = YES - {"1"} | {"positives", "abnormal", "malignant", "diseased", "sick", "unhealthy"}
WELL = NO | {
    "-1",
    "negatives",
    "none",
    "normal",
    "normals",
    "benign",
    "healthy",
    "clear",
    "control",
    "controls",
}
DENIALS = NO | {"non", "not", "without", "w/o", "free", "absence", "none"}
WHAT_IS_SHOWN = re.compile(
    r"(tissue|mucosa|skin|lung|chest|brain|breast|eye|retina|bone|case|image|scan|sample|patient"
    r"|subject|volunteer)s?"
)
"""`normal tissue` is as normal as `normal`, which `normal tension glaucoma` is not."""
WORD = re.compile(r"^-1$|w/o|[^\W_]+|[+-]$")
LIST_MARK = "[|;]"
ANY_MARK = r"[|;]|(?<!\d)[,+&/]| and "
NAMES_AN_ABSENCE = re.compile(
    r"(no|not|without|w/o|absence of|free of|negative for) .+|.+ (absent|free)"
    # Other names with "non", such as non-Hodgkin lymphoma, may be a disease.
    r"|no[nt]? ?(tumou?r|cancer|malignan|neoplas|disease|patholog|lesion|finding)\w*"
)


def positive_class_by_name(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that is the finding, where their names tell."""
    first, second = (_words(name) for name in classes)
    lead = _leaning(first, second) - _leaning(second, first)
    return None if lead == 0 else classes[0 if lead > 0 else 1]


def names_no_finding(name: str) -> bool:
    """Whether the name says that nothing was found, as `normal` and `No Finding` do."""
    words = _words(name)
    return WELL.issuperset(words) or "".join(words) in ("nofinding", "nofindings")


def findings_in(label: str, marks: str = ANY_MARK) -> list[str]:
    """The names that a label lists, such as the two of `Effusion|Mass`."""
    if label.startswith("[") and label.endswith("]"):  # As Python writes a list.
        label, marks = label[1:-1], ","
    return [name for part in re.split(marks, label) if (name := part.strip(" '\""))]


def lists_several(label: str, labels: Iterable[str]) -> bool:
    """A comma may be part of one name, as in "carcinoma, in situ", unless each part is a label."""
    if len(findings_in(label, LIST_MARK)) > 1:
        return True
    parts = findings_in(label)
    return len(parts) > 1 and set(map(fold, parts)) <= set(map(fold, labels))


def _words(name: str) -> list[str]:
    """Less what only says what is shown, and the number that orders folders, as in `0_covid`."""
    words = WORD.findall(re.sub(r"^\d+[\W_]+(?=[^\W\d])", "", fold(name)))
    telling = [word for word in words if not WHAT_IS_SHOWN.fullmatch(word)]
    return words if DENIALS.issuperset(telling) else telling


def _leaning(name: list[str], other: list[str]) -> int:
    """1 if the name speaks of a finding, -1 if of its absence, and otherwise 0."""
    own = {word for word in name if word not in other}
    if _denies(name, other):
        return 1 if WELL.issuperset(other) else -1  # "Not normal" is the finding.
    if not own or _denies(other, name):
        return 0
    if own <= WELL:
        return -1
    if NAMES_AN_ABSENCE.fullmatch(" ".join(name)):
        return 0 if WELL.intersection(name[1:]) - DENIALS else -1
    return int(own <= ILL)


def _denies(name: list[str], other: list[str]) -> bool:
    """As `no edema` and `edema absent` deny `edema`, and `NonCovid` denies `COVID-19`."""
    if not other:
        return False
    if "".join(name) in [prefix + "".join(other) for prefix in ("no", "non", "not")]:
        return True
    denied = "".join(word for word in name if word in other or word not in DENIALS)
    if denied == "".join(name):
        denied = denied[3:] if denied.startswith("non") else ""
    return denied == "".join(other) or (len(denied) > 3 and denied in "".join(other))
