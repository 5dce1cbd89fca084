"""Which backbones there are. A mistyped one is refused before timm and torch are imported."""

import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from medda.errors import InputError, unknown_name
from medda.runs.card import VOLUMETRIC, is_hub_name

ALEXNET = "alexnet"
RESNETS_3D = ("resnet10", "resnet18", "resnet34", "resnet50")
DENSENETS_3D = ("densenet121", "densenet169", "densenet201")


def require_known_backbone(name: str) -> None:
    """Only registered names pass, so a saved model cannot make timm fetch from a hub."""
    if name.startswith(VOLUMETRIC):
        if name not in (choices := [VOLUMETRIC + one for one in (*RESNETS_3D, *DENSENETS_3D)]):
            raise InputError(f"model.backbone: {unknown_name('3-D backbone', name, choices)}")
    elif name != ALEXNET and not is_hub_name(name):
        is_known, choices = (_in_registry if "timm" in sys.modules else _in_source)(name)
        if not is_known:
            message = unknown_name("backbone", name, [ALEXNET, *choices]).partition(" Choices")[0]
            raise InputError(
                f"model.backbone: {message} Any name of timm.list_pretrained() works, and a hub's "
                "OWNER/NAME."
            )


def _in_registry(name: str) -> tuple[bool, list[str]]:
    import timm

    tagged = timm.list_pretrained()
    return name in tagged or name in timm.list_models(), tagged


def _in_source(name: str) -> tuple[bool, list[str]]:
    """timm computes the tags of a few architectures. Those pass with any tag that it has."""
    architectures, quoted = _declared_by_timm()
    architecture, _, tag = name.partition(".")
    tagged = sorted(one for one in quoted if one.rpartition(".")[0] in architectures)
    spells_out_tags = any(one.startswith(f"{architecture}.") for one in tagged)
    has_tag = not tag or (name if spells_out_tags else tag) in quoted
    return architecture in architectures and has_tag, tagged


@cache
def _declared_by_timm() -> tuple[set[str], set[str]]:
    """Its architectures, and the quoted words of their files, whole and after their first dot."""
    spec = find_spec("timm")
    assert spec and spec.origin  # noqa: PT018
    files = Path(spec.origin).with_name("models").glob("*.py")
    source = "".join(file.read_text("utf-8") for file in files)
    words = re.findall(r"""["']([\w{}.-]+)["']""", source)
    tags = (word.partition(".")[2] for word in words)
    return set(re.findall(r"@register_model\s+def (\w+)", source)), {*words, *tags}
