"""What a method cannot work without. Most of it is checked before torch is imported."""

from dataclasses import dataclass

from medda.recipe.schema import Recipe
from medda.runs.card import FROZEN, Site, is_hub_name


@dataclass(frozen=True)
class Needs:
    """What a method cannot work without. Checked before any training."""

    source: bool = True
    """False for a method that can start from a finished source model alone."""
    target: bool = True
    baseline: bool = False
    """True for one that trains on both sites, but goes on from the finished source model."""
    batch_norm: bool = False
    tokens: bool = False
    frozen_backbone: bool = False
    trained_backbone: bool = False
    text: bool = False
    """True for one that needs a CLIP model as it was trained, with its text tower."""

    @property
    def sites(self) -> list[Site]:
        needed: dict[Site, bool] = {"source": self.source, "target": self.target}
        return [site for site, is_needed in needed.items() if is_needed]

    def unmet_by(
        self,
        recipe: Recipe,
        *,
        has_tokens: bool = True,
        has_batch_norm: bool = True,
        reads_text: bool = True,
    ) -> str | None:
        """Words to follow the method's name. A backbone that is not yet built may have anything."""
        model, is_frozen = recipe.model, recipe.model.freeze in FROZEN
        if self.frozen_backbone and not is_frozen:
            return "works on fixed features. Add --set model.freeze=all."
        if self.trained_backbone and is_frozen:
            return "teaches the backbone itself. Set model.freeze to none or early."
        if self.tokens and (is_frozen or not has_tokens):
            return (
                "perturbs a vision transformer's tokens. Set model.backbone to a timm ViT, such as "
                "vit_small_patch16_224.augreg_in21k_ft_in1k, and model.freeze to none or early."
            )
        normalises = is_frozen or has_batch_norm or model.head in ("normalised", "wide")
        if self.batch_norm and not normalises:
            return (
                f"adapts batch norm, and {model.backbone} has none. Use shot, or another backbone."
            )
        is_clip = reads_text and is_hub_name(model.backbone) and model.weights != "random"
        if self.text and not is_clip:
            return (
                "needs a pretrained model that reads text. Set model.backbone to one of open_clip, "
                "such as open_clip:timm/vit_base_patch32_clip_224.openai, and model.freeze to all."
            )
        if self.text and model.freeze != "all":
            return "needs CLIP as it was trained. Add --set model.freeze=all."
        if model.freeze == "all" and recipe.train.corruptions:
            return (
                "cannot use train.corruptions on cached features. "
                "Set model.freeze to none or early."
            )
        return None
