import torch
import torch.nn.functional as F
from torch import Tensor

from medda.methods.base import Batch, Losses, Method
from medda.models.network import Outputs


class Consistency(Method):
    """Confident target predictions must survive a strong disturbance.

    After Sohn et al., "FixMatch".
    """

    repeatable_step = True
    weight: float = 1.0
    confidence: float = 0.9

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        sureness, guesses = target.logits.detach().softmax(dim=1).max(dim=1)
        disturb = _disturb_pixels if batch.target.ndim == 4 else _disturb_features
        losses = F.cross_entropy(
            self.embed(disturb(batch.target)).logits, guesses, reduction="none"
        )
        return {"consistency": self.weight * (losses * (sureness > self.confidence)).mean()}


def _disturb_pixels(images: Tensor) -> Tensor:
    """Another tone curve, gain and noise level for each image, and some of it blanked."""
    gamma, gain, noise = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    toned = images ** (gamma - 0.5).exp() * (0.7 + 0.6 * gain)
    kept = torch.rand(len(images), 1, 8, 8, device=images.device) > 0.15
    noisy = (toned + 0.06 * noise * torch.randn_like(images)).clamp(0, 1)
    return noisy * F.interpolate(kept.float(), images.shape[-2:])


def _disturb_features(features: Tensor) -> Tensor:
    return features + 0.7 * features.std(dim=0) * torch.randn_like(features)
