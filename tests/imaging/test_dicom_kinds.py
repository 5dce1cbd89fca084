import pytest

from medda.imaging.dicom_kinds import KEYWORDS, implied_by, kinds_among, mismatch


def tags(*values):
    return dict(zip(KEYWORDS, values, strict=False))


@pytest.mark.parametrize(
    ("header", "aspect"),
    [
        (tags("DX", "THORAX", "AP"), None),
        (tags("OT", "Brustkorb", "pa erect"), None),
        (tags("CR", "", "", "Chest PA and LAT"), None),
        (tags(), None),
        (tags("CT", "CHEST"), "modality"),
        (tags("CR", "Left knee", "AP"), "body part"),
        (tags("MG"), "body part"),
        (tags("DX", "CHEST", "LL"), "view"),
        (tags("DX", "CHEST", "", "Chest lateral"), "view"),
    ],
)
def test_only_a_known_other_kind_is_refused(header, aspect):
    reason = mismatch(header, implied_by("chest_xray"))
    assert reason.startswith(f"its {aspect} is") if aspect else reason == ""


def test_strays_and_seldom_stated_aspects_are_not_learnt():
    images = [tags("CR", "KNEE")] * 60 + [tags("DX", "", "LL")] * 39 + [tags("CT", "HEAD")]
    assert kinds_among(images, rarest=0.02) == {"modality": ["radiograph"], "body_part": ["leg"]}


def test_a_mole_may_be_anywhere():
    known = kinds_among([tags("XC", "CHEST")], rarest=0)
    assert mismatch(tags("DMS", "FOOT"), known) == ""
