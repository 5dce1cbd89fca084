import sys

import pytest
import timm

from medda.errors import InputError
from medda.models.backbone_names import require_known_backbone


@pytest.mark.parametrize("is_loaded", [True, False])
def test_every_name_of_timms_passes_and_a_mistyped_one_gets_the_nearest(is_loaded, monkeypatch):
    names = [*timm.list_models(), *timm.list_pretrained(), "alexnet", "owner/name"]
    if not is_loaded:
        monkeypatch.delitem(sys.modules, "timm")
    for name in names:
        require_known_backbone(name)
    for typed in ("resnet81.tv_in1k", "resnet18.tv_in1kk", "ResNet18.tv_in1k"):
        with pytest.raises(InputError, match=r"Did you mean 'resnet18\.tv_in1k'"):
            require_known_backbone(typed)
    with pytest.raises(InputError, match="Unknown backbone"):
        require_known_backbone("resnet18.augreg_in21k")  # A vision transformer's tag.
    assert ("timm" in sys.modules) == is_loaded


def test_a_users_own_registered_architecture_passes(monkeypatch):
    monkeypatch.setattr(timm, "list_models", lambda: ["our_net"])
    require_known_backbone("our_net")
