"""Each step's batch, as a pure function of seed, step and site, so that resuming is exact."""

import numpy as np
import torch
from torch import Tensor

from medda.devices import upload
from medda.imaging.augmentation import augment
from medda.methods.base import Batch, Needs
from medda.models.inputs import EncodedInputs, Inputs
from medda.recipe.schema import Recipe
from medda.scanner.augmentation import corrupt_batch
from medda.training.data import TrainingData
from medda.training.hardware import Hardware
from medda.training.sampling import Sampler, over_classes, source_sampler

SOURCE, TARGET = 0, 1


class Batches:
    """Each of several processes reads only its rows of the batch that one process would get."""

    def __init__(
        self, recipe: Recipe, data: TrainingData, needs: Needs, size: int, hardware: Hardware
    ) -> None:
        self.recipe, self.data, self.size, self.device = recipe, data, size, hardware.device
        self.part, self.parts = hardware.fabric.global_rank, hardware.fabric.world_size
        self.samplers: dict[int, Sampler] = {}
        if needs.source:
            balance = recipe.train.balance_classes
            self.samplers[SOURCE] = source_sampler(data.require_source(), balance)
        if needs.target:
            guesses = data.target_guesses
            one_class = np.zeros(len(data.target))
            self.samplers[TARGET] = over_classes(one_class if guesses is None else guesses)

    def __getitem__(self, step: int) -> Batch:
        source = labels = target = target_samples = torch.empty(0, device=self.device)
        if SOURCE in self.samplers:
            train = self.data.require_source().train
            source, samples = self._draw(SOURCE, train.inputs, step)
            labels = upload(train.sample_labels[samples].astype(np.int64), self.device)
        if TARGET in self.samplers:
            target, samples = self._draw(TARGET, self.data.target, step)
            target_samples = upload(samples.copy(), self.device)
        count = torch.full((), float(step), device=self.device)
        return Batch(source, labels, target, target_samples, count)

    def _draw(self, site: int, inputs: Inputs, step: int) -> tuple[Tensor, np.ndarray]:
        rng = np.random.default_rng([self.recipe.seed, step, site])
        samples = np.split(self.samplers[site].draw(self.size, rng), self.parts)[self.part]
        return self._augmented(inputs, samples, rng), samples

    def _augmented(self, inputs: Inputs, samples: np.ndarray, rng: np.random.Generator) -> Tensor:
        settings = self.recipe.train
        if isinstance(inputs, EncodedInputs):
            return inputs.take(samples)
        pixels = inputs.pixels.take(samples)
        if settings.corruptions:
            pixels = corrupt_batch(pixels, settings.corruptions, rng, self.part, self.parts)
        images = upload(pixels, self.device) / 255
        if not settings.augment:
            return images
        return augment(images, self.recipe.preprocessing.modality, rng, self.part, self.parts)
