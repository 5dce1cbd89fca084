"""`model.freeze: after_tuning`: teach a backbone the source's task, so that it can then be frozen.

Every method then works on its cached features, in seconds. Tuning sees no target image.
"""

from dataclasses import replace

from torch import nn

from medda.methods.base import Optimisation, SourceOnly
from medda.models.encoder import Encoder
from medda.models.network import Head, Network
from medda.recipe.schema import MethodSettings, Recipe
from medda.training.data import TrainingData
from medda.training.trainer import Trainer

BATCH_SIZE = 16


class Tuning(SourceOnly):
    optimisation = Optimisation(
        rate=1e-3, adam=True, weight_decay=0.05, backbone_factor=0.05, warm_up=0.1, clip=1.0
    )
    strong_augmentation = True
    is_validated = False
    _label_smoothing = 0.05


class LoRA(Tuning):
    """Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models"."""

    optimisation = replace(Tuning.optimisation, backbone_factor=0.3)


def tune_backbone(trainer: Trainer, data: TrainingData) -> Encoder:
    """A frozen copy of the trainer's encoder, tuned on the source's pixels."""
    recipe = _tuning_recipe(trainer.recipe, trainer.hardware.fabric.world_size)
    own = replace(trainer, recipe=recipe, baseline=None, observer=None)
    rank = recipe.model.lora_rank
    with trainer.hardware.own_randomness(recipe.seed):
        encoder = trainer.encoder.thawed(rank)
        head = Head(encoder.width, encoder.architecture("linear", encoder.width), len(data.labels))
        for weight in head.parameters():  # Random ones would send noise into the backbone.
            nn.init.zeros_(weight)
        network = Network(encoder, head).to(trainer.hardware.device)
        own.train((LoRA if rank else Tuning)(recipe.method), network, data)
    data.measure(network, "source", trainer.hardware)
    trainer.log.history = own.log.history
    return trainer.encoder.with_weights_of(encoder)


def _tuning_recipe(recipe: Recipe, processes: int) -> Recipe:
    """The head's rate and batches are not its own."""
    size = min(recipe.batch_size, max(2, BATCH_SIZE // processes) * processes)
    return recipe.model_copy(update={"method": MethodSettings(name="backbone")}).changed(
        "train",
        steps=recipe.train.tuning_steps,
        batch_size=size,
        learning_rate=Tuning.optimisation.rate,
        checkups=1,
        selection="last",
    )
