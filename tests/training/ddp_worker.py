"""Run alone or under torchrun: saves each method's gradients and weights after a few steps."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from medda.training import loop
from tests.training.arrays import fit, image_bench, tiny_recipe

METHODS = ("dsan", "coral", "dann", "bnm")


def record(method):
    recipe = tiny_recipe(method, model__backbone="test_vit", train__steps=3, train__checkups=1)
    bench, gradients, take_step = image_bench(recipe), [], loop.Trainer.take_step

    def note_gradients(trainer, step):
        losses = take_step(trainer, step)
        gradients.append({name: p.grad.clone() for name, p in trainer.method.named_parameters()})
        return losses

    loop.Trainer.take_step = note_gradients
    try:
        with TemporaryDirectory() as scratch:
            model = fit(bench, recipe, Path(scratch)).model
    finally:
        loop.Trainer.take_step = take_step
    return {"gradients": gradients, "weights": model.network.state_dict()}


if __name__ == "__main__":
    results = {method: record(method) for method in METHODS}
    torch.save(results, Path(sys.argv[1]) / f"rank{torch.distributed.get_rank()}.pt")
