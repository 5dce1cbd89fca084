"""Learning to undo a worse MR scanner, from the source's images under simulated ones.

Noise and a coil's shading hide small lesions, and no change to the classifier brings them back.
The restorer first learns to give back the pixels. That makes some noise and some anatomy look like
lesions, so it then learns, with the backbone's top stages, to give back the baseline's logits.
No target image teaches it, so another prevalence there cannot be painted in or out.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import binary_erosion, uniform_filter
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from medda.devices import upload
from medda.methods.translation import random_patches
from medda.models.encoder import Encoder
from medda.models.features import FeatureCache
from medda.models.inference import batches, scoring
from medda.models.inputs import Bags, ChosenImages, Inputs
from medda.models.kernels import ProcessorKernels
from medda.models.network import Network
from medda.models.statistics import spread_sample
from medda.models.translators import FIELD_TERMS, Restorer, thumbnails, under_field
from medda.progress import track
from medda.training.data import SourceData, TrainingData
from medda.training.loop import Optimisation
from medda.training.trainer import Trainer

RESOLUTIONS = (0.45, 1.0)
"""Shares of an image's rows, and of its columns, that a scanner measures."""
MOST_NOISE, LEFT_NOISE = 0.1, 0.02
"""Deviations, as shares of the range: a scanner's, and what denoising leaves in a thumbnail."""
MOST_SHADING = 0.2
"""The deviation of each term of a coil's log gain."""

MOST_STEPS, BATCH_SIZE = 300, 16
SHARPNESS = 3
"""The deviation of the training cases' log odds. Errors count most near their mean."""
SCORE_WEIGHT, PIXEL_WEIGHT = 1 / 30, 30
LEAST_RATIO = 1.5
"""Of the target's noise to the source's, or of its shading."""
HARMLESS = 0.005, 0.02
"""So little noise, and shading, count as the least that a source has."""
MEASURED_IMAGES = 256
TISSUE = 0.2
"""The darkest shade that is not air."""


class Restoration(NamedTuple):
    restorer: Restorer
    network: Network
    """The baseline's, for restored images."""


def needed_restoration(trainer: Trainer, data: TrainingData) -> Restoration | None:
    """If the baseline pools MR volumes, and the target's are worse than the source's."""
    baseline, recipe, hardware = trainer.require_baseline(), trainer.recipe, trainer.hardware
    is_mri = recipe.preprocessing.modality == "mri" and recipe.preprocessing.whole_volume
    may_learn = data.source and recipe.train.augment and not baseline.evidence.futility
    if not (is_mri and baseline.model.encoder.pooling and may_learn):
        return None
    source, steps = data.require_source(), min(recipe.train.steps or MOST_STEPS, MOST_STEPS)
    images = _images_of(source.train.inputs, source.own_samples)
    ours, theirs = flaws(images), flaws(_images_of(data.target, len(data.target)))
    if not hardware.broadcast((theirs > LEAST_RATIO * ours.clip(min=HARMLESS)).any()):
        return None
    restorer = Restorer(recipe.pipeline.channels).to(hardware.device)
    _learn_pixels(restorer, images, steps)
    network = deepcopy(baseline.model.network).requires_grad_(False).eval()
    assert isinstance(network.encoder, Encoder)
    if recipe.model.freeze == "after_tuning" and not recipe.model.lora_rank:
        network.encoder.thaw_top_stages()
    _learn_logits(restorer, network, trainer, source, steps)
    for part in (restorer, network):
        hardware.share_weights(part.requires_grad_(False))
    network.head.requires_grad_(True)
    return Restoration(restorer, network)


def flaws(images: Inputs) -> np.ndarray:
    """A typical image's noise, where its tissue is flattest, and the slope of its log shading."""
    measured = []
    for image in images.pixels.take(spread_sample(len(images), MEASURED_IMAGES))[:, 0] / 255:
        is_tissue = binary_erosion(uniform_filter(image) > TISSUE)
        if is_tissue.mean() < 0.1:
            continue
        places = 2 * np.argwhere(is_tissue) / len(image)
        brightness = np.log(image[is_tissue].clip(min=TISSUE))
        slopes = np.linalg.lstsq(places - places.mean(axis=0), brightness)[0]
        roughness = uniform_filter(abs(image - uniform_filter(image, 5)), 7)[is_tissue]
        measured.append((np.quantile(roughness, 0.1), np.hypot(*slopes)))
    return np.median(measured, axis=0) if measured else np.zeros(2)


def shaded(images: Tensor) -> Tensor:
    """Each by a coil of its own, whose log gain is a cubic."""
    degrees = torch.arange(FIELD_TERMS)[:, None] + torch.arange(FIELD_TERMS)
    terms = torch.randn(len(images), 1, *degrees.shape) * (degrees < FIELD_TERMS)
    terms *= MOST_SHADING * torch.rand(len(images), 1, 1, 1).sqrt()
    # A volume is scaled by its brightest tissue, which lies where the coil is strong.
    terms[..., 0, 0] -= terms.norm(dim=(2, 3)) / 2
    return under_field(images, terms.to(images.device)).clamp(max=1)


def noisy(images: Tensor) -> Tensor:
    """With coarser pixels, and Rician noise in them."""
    side = round(images.shape[-1] * float(torch.empty(()).uniform_(*RESOLUTIONS)))
    coarse = F.interpolate(images, side, mode="bilinear")
    real, imaginary = _noise(coarse, MOST_NOISE, parts=2)
    magnitude = torch.hypot(coarse + real, imaginary)
    measured = F.interpolate(magnitude, images.shape[-1], mode="bilinear")
    has_signal = F.max_pool2d(images, 3, 1, 1) > 0  # Margins and stripped skulls stay empty.
    return measured.clamp(max=1) * has_signal


def _learn_pixels(restorer: Restorer, images: Inputs, steps: int) -> None:
    """Patches and thumbnails cost so little that they get many times the steps."""
    parts = batches(images, spread_sample(len(images)))
    small = torch.cat([thumbnails(images.take(part)) for part in parts])

    def error_in_patches() -> Tensor:
        drawn = images.take(torch.randint(len(images), (BATCH_SIZE,)).numpy())
        clean = random_patches(shaded(drawn), restorer.channels)
        return F.mse_loss(restorer.denoised(noisy(clean)), clean)

    def error_in_thumbnails() -> Tensor:
        clean = small[torch.randint(len(small), (4 * BATCH_SIZE,)).numpy()]
        given = shaded(clean) + _noise(clean, LEFT_NOISE)[0]
        return F.mse_loss(restorer.unshaded(given), clean)

    _descend(error_in_patches, {restorer: 3e-3}, 6 * steps, "Learning to denoise")
    _descend(error_in_thumbnails, {restorer: 3e-3}, 10 * steps, "Learning to unshade")


def _learn_logits(
    restorer: Restorer, network: Network, trainer: Trainer, source: SourceData, steps: int
) -> None:
    """Two images in three are drawn by the attention, or hardly any would show a lesion."""
    origin, bags = trainer.require_baseline().model, source.train.inputs.pixels
    assert isinstance(bags, Bags)
    assert origin.encoder.pooling
    features, chances, logits = FeatureCache(origin.encoder).of_images(bags), [], []
    with scoring():
        for bag in islice(features, source.own_samples):
            chances.append(2 * origin.encoder.pooling.shares(bag)[0].cpu() + 1 / bag.shape[1])
            logits.append(origin.network.head(bag[0]).logits.cpu().numpy())
    chance, taught, device = torch.cat(chances), np.concatenate(logits), features.device
    of_cases = upload(origin.logits(source.train.inputs).astype(np.float32), device)
    images, (spread, mean) = Inputs(bags.images, device), torch.std_mean(of_cases, dim=0)

    def log_odds(logits: Tensor) -> Tensor:
        return SHARPNESS * (logits - mean) / spread.clamp(min=1e-6)

    def error() -> Tensor:
        drawn = torch.multinomial(chance, BATCH_SIZE, replacement=True).numpy()
        as_taken, to_mirror = images.take(drawn).chunk(2)
        clean = torch.cat([as_taken, to_mirror.flip(-1)])
        restored = restorer(noisy(shaded(clean)))
        with trainer.hardware.autocast(), ProcessorKernels():
            given = log_odds(network(restored))
        wanted = log_odds(upload(taught[drawn], device))
        in_decisions = F.binary_cross_entropy_with_logits(given, wanted.sigmoid())
        in_scores, in_pixels = F.mse_loss(given, wanted), F.mse_loss(restored, clean)
        return in_decisions + SCORE_WEIGHT * in_scores + PIXEL_WEIGHT * in_pixels

    restorer.field.requires_grad_(False)
    _descend(error, {restorer: 1e-3, network: 3e-5}, steps, "Learning to keep the diagnosis")


def _descend(
    error: Callable[[], Tensor], rates: dict[nn.Module, float], steps: int, title: str
) -> None:
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in rates.items()]
    optimiser = torch.optim.Adam(groups)
    schedule = LambdaLR(optimiser, partial(Optimisation(1, warm_up=0.1).rate_at, steps=steps))
    for _ in track(range(steps), title, total=steps):
        error().backward()
        for part in rates:
            nn.utils.clip_grad_norm_(part.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def _images_of(cases: Inputs, count: int) -> Inputs:
    """Those of the first so many, one by one."""
    assert isinstance(cases.pixels, Bags)
    samples = np.arange(cases.pixels.sizes[:count].sum())
    return Inputs(ChosenImages(cases.pixels.images, samples), cases.device)


def _noise(images: Tensor, most: float, parts: int = 1) -> Tensor:
    """`parts` draws of their shape. Each image has a deviation of its own."""
    deviations = most * torch.rand(len(images), 1, 1, 1)
    return (deviations * torch.randn(parts, *images.shape)).to(images.device)
