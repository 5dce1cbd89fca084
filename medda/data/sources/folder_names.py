"""What the name of a folder or file says that it holds: a patient, or a kind of image."""

import re
import unicodedata

from medda.names import SPLIT_WORDS, fold

_CLINICAL = """
    normal abnormal healthy unhealthy well sick ill disease diseased control positive negative pos
    neg benign malignant borderline suspicious indeterminate uncertain present absent true false yes
    mild moderate severe proliferative early late advanced acute chronic low high invasive situ
    typical atypical primary secondary metastatic metastasis finding cancer tumor tumour notumor
    lesion mass nodule cyst polyp stone ulcer fracture fractured hernia stroke infarct bleed
    haemorrhage hemorrhage ischemic ischaemic pneumonia covid viral virus bacterial bacteria fungal
    infection infected uninfected parasitized malaria opacity effusion edema oedema consolidation
    infiltration emphysema pleural thickening calcification glioma lipoma myoma adenoma sarcoma
    pituitary nevus nevi naevus akiec bcc bkl mel vasc scc basal squamous adeno ductal lobular
    papillary mucinous cell small large cataract diabetic myopia drusen amd cnv dme demented
    dementia alzheimer mci stroma mucosa adipose debris platelet basophil eosinophil neutrophil
    lung chest brain skin breast liver kidney colon prostate thyroid knee eye
"""
_GROUPING = """
    class label category type subtype kind grade stage level score group batch part lot fold set
    subset chunk split round export upload download archive copy backup version folder site hospital
    clinic centre center cohort patient subject case
    scanner device vendor camera machine source target internal external
    north south east west new old extra additional other misc more rest unknown all final raw
    original processed preprocessed resized cropped augmented aug synthetic sample example data
    dataset image img scan photo slice patch tile frame png jpg jpeg tif tiff bmp dcm dicom nifti
    ct mr mri cr dx xray ray cxr us ultrasound oct fundus flair dwi adc contrast pre post view ap pa
    frontal lateral axial coronal sagittal left right cc mlo adult child children paediatric
    pediatric male female men women siemens philips ge canon toshiba fuji mask
    no non not with without and or of in very
"""
CLINICAL_WORDS = frozenset(_CLINICAL.split())
KIND_WORDS = CLINICAL_WORDS | {*_GROUPING.split(), *SPLIT_WORDS}
MEDICAL_TERM = re.compile(
    r"\w{4,}(oma|osis|itis|pathy|plasia|emia|megaly|ectasis|thorax|cyte|blast)"
)
COUNTED_GROUP = re.compile(
    r"\b(batch|part|lot|fold|set|subset|chunk|split|images|version|site|hospital|clinic|cent(re|er)"
    r"|cohort|group|scanner|device|vendor|class|category|type|subtype|grade|stage|level)"
    r" (\d+|[a-z]|[iv]+)\b|\bcovid 19\b|\bx ray|^\d+ (x( \d+)?|px)$"
)
"""`batch 7` is many people, while `scan 7` and `covid 7` are one each."""

_NUMBER = r"[\W_]*[a-z]{0,3}\d+|[\W_]+[a-z](?![a-z])|(?-i:[A-Z])(?![a-z])"
PATIENT = re.compile(
    rf"(?<![a-z])((patient|subject|participant|person|mrn)(?!s(?![a-z]))(id)?({_NUMBER})|sub-[a-z]*\d+)",
    re.IGNORECASE,
)
LIKELY_PATIENT = re.compile(r"(p|pt|pat|pid|id|sub|subj|case)[\W_]*\d+|[\W_]*\d{5,}(?![\W_]*\d)")
VISIT = re.compile(
    r"(?<=\d)[\W_]+(visit|study|exam|series|scan|session|ses|day|left|right|baseline|follow.?up)"
    r"(?![a-z]).*",
    re.IGNORECASE,
)
BEFORE_SIDE_OR_VISIT = re.compile(
    r"^.*\d(?=[\W_]+(left|right|od|os|visit[\W_]*\d+)$)", re.IGNORECASE
)
"""The `10` of `10_left`, as two eyes, breasts or knees of one person are called."""
_AUGMENTATION = r"aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?|ation)?"
_AMOUNT = r"\d{1,3}|[hv]|lr|ud|horizontal|vertical"
_ROBOFLOW = r"_(?i:jpe?g|png|bmp|tiff?)\.rf\.[0-9a-f]+"
AUGMENTED = re.compile(
    rf"^aug(mented)?([_-]?\d+)?[_-]|({_ROBOFLOW}|[_-]({_AUGMENTATION})([_-]*({_AMOUNT}))?)+$"
)
"""What augmenting adds to the name of the original. In lower case only, since `Aug` is a month."""


def words(name: str) -> list[str]:
    """The runs of letters and of digits, folded: `MildDemented_2` is mild, demented and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+|\d+", fold(spaced))


def is_clinical(name: str) -> bool:
    """Whether any of the words is a diagnosis or the like."""
    return any(word in CLINICAL_WORDS or MEDICAL_TERM.fullmatch(word) for word in words(name))


def names_a_kind(name: str) -> bool:
    """Whether it is a word for many people's images, as `viral`, `batch_2` and `40X` are."""
    uncounted = COUNTED_GROUP.sub("group", " ".join(words(name))).split()
    return bool(uncounted) and all(map(_is_known, uncounted))


def names_a_patient(name: str) -> bool:
    """Whether it is an identifier such as `patient_7`, `sub-07`, `P007` or `4471902`."""
    return bool(PATIENT.search(name) or LIKELY_PATIENT.match(fold(name)))


def may_name_a_person(name: str) -> bool:
    """Whether it is an identifier, or has two words that could be a first and a last name."""
    unknown = [word for word in words(name) if word[1:].isalpha() and not _is_known(word)]
    has_long_number = re.search(r"\d{6}", name) is not None
    return names_a_patient(name) or has_long_number or len(unknown) > 1


def is_numbered(name: str) -> bool:
    """Whether a number tells it from its neighbours. A year, or MRI's T1 and T2, does not."""
    is_period_or_sequence = re.fullmatch(r"(19|20)\d\d|t[12](w|ce?|gd)?", fold(name))
    return re.search(r"\d", name) is not None and not is_period_or_sequence


def without_visit(name: str) -> str:
    """`P7_visit1` and `P7_visit2` are one patient."""
    return VISIT.sub("", name)


def _is_known(word: str) -> bool:
    return any(
        form in KIND_WORDS or MEDICAL_TERM.fullmatch(form)
        for form in (word, word.removesuffix("s"), word.removesuffix("es"))
    )
