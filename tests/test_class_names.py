import pytest

from medda.errors import InputError
from medda.label_space import LabelSpace

NEGATIVE_AND_POSITIVE = """
NORMAL/PNEUMONIA, normal/abnormal, No Finding/Effusion, no_tumor/glioma, notumor/glioma,
None/nodule, 0/1, 0.0/1.0, -1/1, 0/2, other/malignant, FALSE/TRUE, FALSCH/WAHR, N/Y, -/+,
no edema/edema, NoEdema/Edema, not edema/edema, without edema/with edema, edema absent/edema,
edema absent/edema present, tumour-free/tumour, non-covid/covid, noncovid/covid, noTB/TB,
NonCOVID/COVID-19, non-TB/TB, non-cancer/carcinoma, ER-/ER+, TB negative/TB positive,
normal/not normal, benign/non-benign, healthy/unhealthy, Healthy controls/AD, 1_normal/0_covid,
class_0/class_1, benign tumor/malignant tumor, normal/non-Hodgkin lymphoma, no nodule/nodule,
negative/not negative, no abnormality/abnormality, no_dr/dr, normal/glaucoma, benign/malignant,
Normal tissue/Tumor, normal skin/not normal skin, Normal(Healthy skin)/Abnormal(Ulcer),
control/normal tension glaucoma, control/patient, no bone/bone, negative cases/positive cases
"""
UNCLEAR = """
glioma/nodule, 1/2, type 1/type 2, normal/benign, gesund/krank, 0_cat/1_dog, 0/-1,
no edema/no effusion, reactive/non-Hodgkin lymphoma, luminal/triple negative, clear cell/papillary,
mel/nv, grade 1/high grade, BI-RADS 1/BI-RADS 4a, benign/normal tissue, benign/healthy skin
"""


def pairs(text):
    return [pair.strip().split("/") for pair in text.split(",")]


@pytest.mark.parametrize(("negative", "positive"), pairs(NEGATIVE_AND_POSITIVE))
def test_names_tell_the_positive_class_in_either_order(negative, positive):
    assert LabelSpace.of([negative, positive], None, "--positive").positive_class == positive
    assert LabelSpace.of([positive, negative], None, "--positive").positive_class == positive


@pytest.mark.parametrize("classes", pairs(UNCLEAR))
def test_an_unclear_positive_class_is_asked_for(classes):
    with pytest.raises(InputError, match="Name the positive class with --positive"):
        LabelSpace.of(classes, None, "--positive")
    assert LabelSpace.of(classes, classes[0].upper(), "--positive").positive_class == classes[0]


def test_three_classes_have_no_positive_one():
    assert LabelSpace.of(["normal", "a", "b"], None, "--positive").positive_class is None
