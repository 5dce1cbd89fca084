"""Methods that shape the target's predictions, and align no features."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from medda import losses
from medda.methods.base import Batch, Confidence, Losses, Method, Optimisation, Published, Weight
from medda.models.network import Outputs


class BNM(Method):
    """Cui et al., "Towards Discriminability and Diversity: Batch Nuclear-norm Maximization"."""

    published = Published(Optimisation(rate=0.001, decay=3e-4))
    weight: Weight = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"nuclear_norm": self.weight * losses.BNM()(target.logits)}


class MCC(Method):
    """Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation"."""

    published = Published(
        Optimisation(rate=0.005, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    weight: Weight = 1.0
    temperature: Annotated[float, Field(gt=0, description="Softens the target's predictions.")] = (
        2.5
    )

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"confusion": self.weight * losses.MCC(self.temperature)(target.logits)}


class Consistency(Method):
    """Confident target predictions must survive a strong disturbance.

    After Sohn et al., "FixMatch".
    """

    weight: Weight = 1.0
    confidence: Confidence = 0.9

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        confidence, pseudo_labels = target.logits.detach().softmax(dim=1).max(dim=1)
        disturb = _disturb_pixels if batch.target.ndim == 4 else _disturb_features
        errors = F.cross_entropy(
            self.embed(disturb(batch.target)).logits, pseudo_labels, reduction="none"
        )
        return {"consistency": self.weight * (errors * (confidence > self.confidence)).mean()}


def _disturb_pixels(images: Tensor) -> Tensor:
    """Another tone curve, gain and noise level for each image, and some of it blanked."""
    gamma, gain, noise = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    toned = images ** (gamma - 0.5).exp() * (0.7 + 0.6 * gain)
    kept = torch.rand(len(images), 1, 8, 8, device=images.device) > 0.15
    noisy = (toned + 0.06 * noise * torch.randn_like(images)).clamp(0, 1)
    return noisy * F.interpolate(kept.float(), images.shape[-2:])


def _disturb_features(features: Tensor) -> Tensor:
    return features + 0.7 * features.std(dim=0) * torch.randn_like(features)
